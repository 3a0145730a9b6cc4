import type { EventEmitter } from 'node:events';
import type { config, ConnectionPool, Transaction } from 'mssql';
import type { QueryRunner } from 'typeorm';

// The parts of TypeORM, mssql and tedious that are used and that their typings leave out.

/** Taking `mssql` from TypeORM's driver means that we never load it ourselves. */
export interface Driver {
  readonly master?: Pool;
  readonly mssql: typeof import('mssql');
}

/** A connection of tedious. */
export interface Connection extends EventEmitter {
  close(): void;
}

export type Pool = ConnectionPool & {
  readonly config: config;
  acquire(requester: object): Promise<Connection>;
  release(connection: Connection): void;
};

export type Runner = QueryRunner & {
  /** A connection takes one request at a time, so TypeORM's own queries queue here. */
  readonly lock: { acquire(): Promise<() => void> };
  readonly databaseConnection?: (Transaction & { readonly _acquiredConnection?: Connection | null }) | null;
};

/** Stands where a request expects its pool, and always hands it the one connection. */
export function pinned(pool: Pool, connection: Connection): Pool {
  const acquire = (_: unknown, use: (...args: unknown[]) => void): void => use(null, connection, pool.config);
  return { connected: true, config: pool.config, acquire, release: () => undefined } as unknown as Pool;
}

/** Ends a connection at once. The server rolls back what it held, and its pool drops it. */
export function sever(connection: Connection): void {
  connection.on('error', () => undefined).close();
}
