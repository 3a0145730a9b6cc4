import { QueryFailedError } from 'typeorm';
import { SchemaError } from '../../contracts/errors';
import { codeOf, isFromServer } from './failures';

/**
 * SQLSTATE classes: connection, authorisation, a missing database, rollback, resources, operator intervention, the
 * server's own I/O, a read-only standby, and idling.
 */
const TRANSIENT_STATE = /^(08|28|3D|40|53|57P|58|25006|25P03)/;
/**
 * A pooler's report of a lost connection, a shutdown and a panic. Each ends the session, perhaps just after a commit.
 */
const SESSION_ENDED = /^(08|57P|XX)/;
/** Node's codes for a socket that has failed, such as ECONNRESET. Those of its other errors begin with ERR_. */
const SOCKET_CODE = /^(E[A-Z]+|ERR_(SSL|TLS|SOCKET|STREAM)_\w+)$/;
/** pg's errors for a lost connection have no code, so they are known by their text. */
const CONNECTION_LOST = /^(Connection terminated|Query read timeout|Client (has encountered|was closed))/;

/** Failures to get a connection. They can be anything, since the application's hooks and password function run then. */
const unconnected = new WeakSet<object>();

/**
 * Remembers an error that did not come from a statement as a failure to connect. Use this only for a call that has done
 * nothing but get a connection and send statements.
 */
export function noteIfUnconnected(error: unknown): void {
  // A statement's failure is wrapped with its text, or else is the error of a missing schema.
  const wasSent = error instanceof QueryFailedError ? error.query !== '' : error instanceof SchemaError;
  if (!wasSent && typeof error === 'object' && error !== null) unconnected.add(error);
}

/**
 * Whether the same write may succeed later. An unknown error may be one row's fault, and must not hold up other rows.
 */
export function isTransient(error: unknown): boolean {
  if (unconnected.has(error as object) || error instanceof SchemaError) return true;
  if (isFromServer(error)) return TRANSIENT_STATE.test(codeOf(error));
  return SOCKET_CODE.test(codeOf(error)) || CONNECTION_LOST.test((error as Error | undefined)?.message ?? '');
}

/** Whether a statement that commits by itself was sent, and the server has not said that it failed. */
export function mayHaveCommitted(error: unknown): boolean {
  if (!(error instanceof QueryFailedError) || unconnected.has(error)) return false;
  return !isFromServer(error) || SESSION_ENDED.test(codeOf(error));
}
