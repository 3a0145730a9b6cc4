import type { Client, ClientConfig, Pool } from 'pg';
import { within } from '../../core/waiting';
import { cancelStatement } from './cancel-statement';
import type { Database, Query } from './database';

const GOODBYE_MS = 250;

/** Ends a connection, and destroys its socket if the server does not see it off. */
export async function endClient(client: Client): Promise<void> {
  await within(GOODBYE_MS, 'The server', client.end()).catch(() => client.connection.stream.destroy());
}

/** A few connections that a worker keeps to itself. Every statement has a deadline and runs under READ COMMITTED. */
export class WorkerPool {
  /** Set when the database's default is stricter, so that each statement needs a transaction around it. */
  overridesIsolation = false;
  private readonly pool: Pool;
  private readonly clients = new Set<Client>();

  constructor(
    private readonly db: Database,
    size: number,
    timeout: number,
    idleTimeout: number,
    /** How long a transaction may keep its locks once the worker falls silent. */
    private readonly hold: number,
  ) {
    const { clients } = this;
    // The pool tells of a client only once it has connected, and close() must also reach those still trying.
    class TrackedClient extends db.pg.Client {
      constructor(config?: ClientConfig) {
        super(config);
        clients.add(this);
        this.once('end', () => clients.delete(this)).on('error', () => undefined);
      }
    }
    this.pool = new db.pg.Pool(
      db.connectionOptions({
        Client: TrackedClient,
        min: 0,
        max: size,
        query_timeout: timeout,
        connectionTimeoutMillis: timeout,
        idleTimeoutMillis: idleTimeout,
      }),
    );
    // The pool replaces an idle connection that dies. If that fails too, the next statement reports it.
    this.pool.on('error', () => undefined);
    this.pool.on('release', (error, client) => {
      const isUnanswered = error && !(error instanceof db.pg.DatabaseError);
      if (isUnanswered) cancelStatement(db.pg, client as unknown as Client, this.pool.options);
    });
  }

  readonly query: Query = (sql, parameters) =>
    this.overridesIsolation
      ? this.transaction((query) => query(sql, parameters))
      : this.db.on(this.pool)(sql, parameters);

  transaction<T>(work: (query: Query) => Promise<T>): Promise<T> {
    return this.db.transaction(work, this.pool, this.hold);
  }

  async close(): Promise<void> {
    if (this.pool.ending) return;
    void this.pool.end();
    await Promise.all([...this.clients].map(endClient));
  }
}
