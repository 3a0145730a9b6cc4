// The parts of mysql2 that are used and that its typings leave out.
import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';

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
  /** Called with no packet to send it, and then with each packet of the answer. The last call returns true. */
  execute(packet: Packet | undefined, connection: Connection): boolean;
}

export interface Connection extends EventEmitter {
  readonly threadId: number;
  readonly config: { readonly typeCast?: unknown };
  readonly stream: Socket;
  readonly _pool?: Pool | null;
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

/** Ends the connections that a pool has not lent. It opens new ones as they are needed. */
export function endIdle(pool: Pool | undefined): void {
  pool?._freeConnections.toArray().forEach(sever);
}

/** Ends a connection at once, and fails what waits on it. The server rolls back what it held, and its pool drops it. */
export function sever(connection: Connection): void {
  connection.on('error', () => undefined).stream.destroy(new Error('The connection was ended.'));
  connection.destroy();
}
