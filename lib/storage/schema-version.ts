import { SchemaError } from '../contracts/errors';
import type { Connection, Connections } from './dialect';
import { flag } from './sql';

/** The schema version that this code needs. It also runs on later ones, which keep all that it uses. */
export const SCHEMA_VERSION = 3;

/** Creates and upgrades the tables. `version` and `migrate` reject if the server is too old. */
export interface SchemaStore {
  /** 0 if there are no tables. A version above {@link SCHEMA_VERSION} may be given as that one. */
  version(): Promise<number>;
  /** Applies the missing steps up to `to`, in turn with other hosts. */
  migrate(to: number): Promise<void>;
  /** Rejects if the schema has the right version and still cannot be used, as after an incomplete restore. */
  verify(): Promise<void>;
  /** For tests: the schema's clock runs on from this instant, for every connection. With none it is the real one again. */
  setClock(at?: number): Promise<void>;
  /** For tests: deletes every row but the version and the subscriptions, which a started worker would not store again. */
  clear(): Promise<void>;
}

/** The one error for a schema that is missing, or older than this code. */
export function missingSchema(schema: string, cause?: unknown): SchemaError {
  const problem = `The schema '${schema}' does not hold the tables of typeorm-outbox at version ${SCHEMA_VERSION}`;
  const fix = `Run messaging.migrate(), or add messagingMigration({ to: ${SCHEMA_VERSION} }) to your TypeORM migrations`;
  return new SchemaError(`${problem}. ${fix}.`, cause === undefined ? undefined : { cause });
}

/** Keeps a host from using a schema that is older than its code. Once the schema has passed, nothing asks again. */
export class SchemaCheck {
  private hasPassed = false;

  constructor(
    private readonly store: SchemaStore,
    private readonly schemaName: string,
  ) {}

  /** The check of `start()`, which also covers the server. */
  async atStart(): Promise<void> {
    if ((await this.store.version()) < SCHEMA_VERSION) throw missingSchema(this.schemaName);
    await this.store.verify();
    this.hasPassed = true;
  }

  /** The same connections, for a host that may never call `start()`. Their first use checks the schema. */
  guard(connections: Connections): Connections {
    return {
      in: (session) => this.guarded(connections.in(session)),
      transaction: (work) => connections.transaction((connection) => work(this.guarded(connection))),
    };
  }

  private guarded(connection: Connection): Connection {
    if (this.hasPassed) return connection;
    return new Proxy(connection, {
      get: (target, name) => {
        const member: unknown = Reflect.get(target, name);
        if (typeof member !== 'function') return member;
        return async (...args: unknown[]): Promise<unknown> => {
          if (!this.hasPassed) await this.check(target);
          return Reflect.apply(member, target, args) as unknown;
        };
      },
    });
  }

  /** It asks on the connection that is about to be used, since callers may hold all the others of the pool. */
  private async check(connection: Connection): Promise<void> {
    const [row] = await connection.select<{ isCurrent: 0 | 1 }>(
      (sql) => `SELECT ${flag(sql.hasVersion(SCHEMA_VERSION))} AS "isCurrent"`,
    );
    if (!row!.isCurrent) throw missingSchema(this.schemaName);
    this.hasPassed = true;
  }
}
