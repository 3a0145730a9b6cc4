import { QueryFailedError } from 'typeorm';
import { SchemaError } from '../../contracts/errors';
import { codeOf, isFromServer } from './failures';

/**
 * SQLSTATE classes: connection, authorisation, a missing database, rollback, resources, operator intervention, the
 * server's own I/O, a read-only standby, and idling.
 */
const TRANSIENT_STATE = /^(08|28|3D|40|53|57P|58|25006|25P03)/;
/** With these the session ends, which may be just after its commit: a pooler's report, a shutdown and a panic. */
const SESSION_ENDED = /^(08|57P|XX)/;
/** Node's codes for a socket that has failed, such as ECONNRESET. Those of its other errors begin with ERR_. */
const SOCKET_CODE = /^(E[A-Z]+|ERR_(SSL|TLS|SOCKET|STREAM)_\w+)$/;
/** pg gives these no code. */
const CONNECTION_LOST = /^(Connection terminated|Query read timeout|Client (has encountered|was closed))/;

/** Failures to get a connection. They can be anything, since the application's hooks and password function run then. */
const unconnected = new WeakSet<object>();

/** For the error of a call that has done nothing but get a connection and send statements. */
export function noteIfUnconnected(error: unknown): void {
  // A statement's failure is wrapped with its text, or else is the error of a missing schema.
  const wasSent = error instanceof QueryFailedError ? error.query !== '' : error instanceof SchemaError;
  if (!wasSent && typeof error === 'object' && error !== null) unconnected.add(error);
}

/** An error that is not known here may be one row's fault, so it must not hold up the others. */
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
