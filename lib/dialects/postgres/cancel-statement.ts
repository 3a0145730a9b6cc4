import type { Client, ClientConfig } from 'pg';

const PATIENCE_MS = 5000;

/** What `pg` has for its own `cancel`, which takes a query object that a pool does not give out. */
interface Internals {
  readonly readyForQuery?: boolean;
  readonly processID: number | null;
  readonly secretKey: number | null;
}
interface CancelConnection {
  connect(portOrPath: number | string, host?: string): void;
  cancel(processID: number, secretKey: number): void;
}

/**
 * Asks the server to abort the statement that a client is waiting for, if there is one. Closing the socket is not
 * enough: a statement that waits for a lock would keep its backend, and take effect when nobody is left to hear of it.
 */
export function cancelStatement(pg: typeof import('pg'), client: Client, { stream }: ClientConfig = {}): void {
  const { readyForQuery, processID, secretKey } = client as unknown as Internals;
  if (readyForQuery !== false || processID === null || secretKey === null) return;
  const connection = new pg.Connection({ stream }) as Client['connection'] & CancelConnection;
  const giveUp = setTimeout(() => connection.stream.destroy(), PATIENCE_MS).unref();
  connection.on('error', () => undefined).once('end', () => clearTimeout(giveUp));
  connection.once('connect', () => connection.cancel(processID, secretKey));
  if (client.host.startsWith('/')) connection.connect(`${client.host}/.s.PGSQL.${client.port}`);
  else connection.connect(client.port, client.host);
  (connection.stream as { unref?(): void }).unref?.();
}
