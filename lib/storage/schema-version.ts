import { SchemaError } from '../contracts/errors';
import type { Connection, Connections } from './connection';
import type { SchemaStore } from './dialect';
import { flag } from './sql';

/** The schema version that this code needs. It also runs on later ones, which keep all that it uses. */
export const SCHEMA_VERSION = 3;

/** The one error for a schema that is missing, or older than this code. */
export function missingSchema(schema: string, cause?: unknown): SchemaError {
  const problem = `The schema '${schema}' does not hold the tables of typeorm-outbox at version ${SCHEMA_VERSION}`;
  const fix = `Run messaging.migrate(), or add messagingMigration({ to: ${SCHEMA_VERSION} }) to your TypeORM migrations`;
  return new SchemaError(`${problem}. ${fix}.`, cause === undefined ? undefined : { cause });
}

/** Keeps a host from using a schema that is older than its code. Once the schema has passed, it is not checked again. */
export class SchemaCheck {
  private hasPassed = false;

  constructor(
    private readonly store: SchemaStore,
    private readonly schemaName: string,
  ) {}

  /** The check that `start()` makes. It also covers the server's version and the state of the schema. */
  async atStart(): Promise<void> {
    if ((await this.store.version()) < SCHEMA_VERSION) throw missingSchema(this.schemaName);
    await this.store.verify();
    this.hasPassed = true;
  }

  /** Wraps connections so that their first use checks the schema, since a host that only enqueues may never call `start()`. */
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

  /** The check runs on the connection that is about to be used, since callers may hold all the others of the pool. */
  private async check(connection: Connection): Promise<void> {
    const [row] = await connection.select<{ isCurrent: 0 | 1 }>(
      (sql) => `SELECT ${flag(sql.hasVersion(SCHEMA_VERSION))} AS "isCurrent"`,
    );
    if (!row!.isCurrent) throw missingSchema(this.schemaName);
    this.hasPassed = true;
  }
}
