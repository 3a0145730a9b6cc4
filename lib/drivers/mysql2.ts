// The parts of mysql2 that are used and that its typings leave out.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import { requireFields, requireMethods } from './internals';

export interface Packet {
  isError(): boolean;
  isEOF(): boolean;
  readonly buffer: Buffer;
  readonly offset: number;
  readonly end: number;
}

/** A statement, from when it is queued until its answer is complete. */
export interface Command extends EventEmitter {
  sql?: string;
  /** Whether the command may be sent before the earlier ones have their answers. mysql2 works it out if it is unset. */
  _pipelinable?: boolean;
  /**
   * Called with no packet to send the statement, and then with each packet of the answer. The last call returns true.
   */
  execute(packet: Packet | undefined, connection: Connection): boolean;
}

export interface Connection extends EventEmitter {
  readonly threadId: number;
  readonly config: { readonly typeCast?: unknown; readonly pipelining?: unknown };
  readonly stream: Socket;
  /** The command whose answer is awaited. */
  readonly _command?: Command | null;
  addCommand(command: Command): unknown;
  release(): void;
  destroy(): void;
}

export interface Pool extends EventEmitter {
  readonly config: { readonly connectionLimit: number; resetOnRelease?: boolean };
  readonly _closed: boolean;
  readonly _allConnections: { readonly length: number; toArray(): Connection[] };
  readonly _freeConnections: { readonly length: number; toArray(): Connection[] };
  getConnection(callback: (error: Error | null, connection: Connection) => void): void;
  end(callback: () => void): void;
}

export interface Mysql2 {
  createPool(options: object): Pool;
  createQuery(options: object, values: undefined, callback: (...answer: never[]) => void, config: object): Command;
}

export function requirePoolInternals(pool: Pool): void {
  requireFields('mysql2', 'pool', pool, ['_closed', '_allConnections', '_freeConnections']);
  requireMethods('mysql2', 'pool._allConnections', pool._allConnections, ['toArray']);
  requireMethods('mysql2', 'pool._freeConnections', pool._freeConnections, ['toArray']);
}

export function requireConnectionInternals(connection: Connection): void {
  requireMethods('mysql2', 'Connection', connection, ['addCommand']);
  requireFields('mysql2', 'Connection', connection, ['_command', 'stream']);
}

/** The connections that a pool has now, whether it has lent them or not. */
export function openConnections(pool: Pool): Connection[] {
  return pool._allConnections.toArray();
}

/** Ends the connections that a pool has not lent. The pool opens new ones as they are needed. */
export function endIdle(pool: Pool | undefined): void {
  pool?._freeConnections.toArray().forEach(destroyConnection);
}

/** Ends a connection at once, and fails what waits on it. The server rolls back what it held, and its pool drops it. */
export function destroyConnection(connection: Connection): void {
  connection.on('error', () => undefined).stream.destroy(new Error('The connection was ended.'));
  connection.destroy();
}
