import type { Client } from 'pg';
import type { ClientInternals } from './postgres-client';

const CANCEL_TIMEOUT_MS = 5000;

/** The members that pg uses for its own `cancel`. That method is of no use here, since it never uses TLS. */
type Connection = Client['connection'] & {
  readonly ssl: unknown;
  readonly sslNegotiation?: 'postgres' | 'direct';
  connect(portOrPath: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processID: number, secretKey: number): void;
};

/**
 * Asks the server to abort the statement that a client is waiting for, if there is one. Closing the socket is not
 * enough: a statement that waits for a lock would keep its backend, and take effect when nobody is left to hear of it.
 * The request needs a socket of its own. `newClient` makes an unconnected client with the same options, whose socket
 * therefore has the same tunnel and TLS.
 */
export function cancelStatement(client: Client, newClient: () => Client): void {
  const { readyForQuery, processID, secretKey } = client as unknown as ClientInternals;
  if (readyForQuery !== false || processID === null || secretKey === null) return;
  const connection = newClient().connection as Connection;
  const giveUp = setTimeout(() => connection.stream.destroy(), CANCEL_TIMEOUT_MS).unref();
  connection.on('error', () => undefined).once('end', () => clearTimeout(giveUp));
  if (connection.ssl && connection.sslNegotiation !== 'direct')
    connection.once('connect', () => connection.requestSsl());
  connection.once(connection.ssl ? 'sslconnect' : 'connect', () => connection.cancel(processID, secretKey));
  if (client.host.startsWith('/')) connection.connect(`${client.host}/.s.PGSQL.${client.port}`);
  else connection.connect(client.port, client.host);
  (connection.stream as { unref?(): void }).unref?.();
}
