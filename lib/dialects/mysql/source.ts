import type { Connection } from '../../drivers/mysql2';

/** Where connections come from: the application's pool, or one of our own. */
export interface Source {
  /** Whether the connections are our own. Those are READ COMMITTED and take several statements in one round trip. */
  readonly isOwn: boolean;
  /** How long a round trip may take. */
  readonly deadline?: number;
  acquire(): Promise<Connection>;
  release(connection: Connection): void;
  /** How many connections are open now. */
  size(): number;
  /** Called when one of the connections leads to a server that takes no writes. */
  onReadOnly?(): void;
}
