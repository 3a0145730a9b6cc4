import type { Client, ClientBase } from 'pg';
import { requireFields } from './internals';

/** The private fields of pg's Client that are read. */
export interface ClientInternals {
  /** False while a query waits for its answer. */
  readonly readyForQuery: boolean;
  /** What the server asks for before it cancels a statement of this session. */
  readonly processID: number | null;
  readonly secretKey: number | null;
  /** The running query. pg has renamed the field, and warns whoever reads the old name. */
  readonly _activeQuery?: { readonly text?: string } | null;
  readonly activeQuery?: { readonly text?: string } | null;
}

/** Refuses a client that lacks one of those fields. Older versions of pg set some of them only once connected. */
export function requireClientInternals(connected: ClientBase): void {
  const activeQuery = 'activeQuery' in connected && !('_activeQuery' in connected) ? 'activeQuery' : '_activeQuery';
  requireFields('pg', 'Client', connected, ['connection', 'readyForQuery', 'processID', 'secretKey', activeQuery]);
}

/** The text of the query whose answer is arriving. */
export function activeQueryText(client: ClientBase): string | undefined {
  const internals = client as unknown as ClientInternals;
  return ('_activeQuery' in internals ? internals._activeQuery : internals.activeQuery)?.text;
}

const ignore = (): void => undefined;

/**
 * Keeps a client's 'error' event from ending the process, as it does if nobody listens. The pool stops listening as it
 * hands a client out, and whoever awaits the client starts to listen a moment later. That is too late for an error that
 * came in the same packet as the last answer. Nothing is lost, since the next statement reports the error.
 */
export function ignoreErrorEvents(client: ClientBase): void {
  if (!client.listeners('error').includes(ignore)) client.on('error', ignore);
}

/**
 * Ends a connection. Its pool drops a client that is ending when the client is given back. A broken socket may never
 * confirm the end, so there is nothing to await.
 */
export function endConnection(client: ClientBase): void {
  ignoreErrorEvents(client);
  (client as Client).end().catch(ignore);
}
