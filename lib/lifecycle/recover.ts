import type { ErrorInfo } from '../contracts/error-info';
import type { Unfinished } from './message';

/** The error of an attempt that vanished with its worker. The next claim of the message records it. */
export const WORKER_LOST: ErrorInfo = {
  name: 'WorkerLostError',
  message: 'The worker ended or lost its lease during this attempt.',
};

/** The error with which a message ends when the attempt that vanished was its last. */
export function exhaustedError(): Error {
  const error = new Error('The worker ended or lost its lease during the last attempt.');
  return Object.assign(error, { name: WORKER_LOST.name });
}

/** The attempts of a message that no live worker holds. A claim that vanished uncharged does not count. */
export function attemptsMade({ attempts, token, charged }: Unfinished): number {
  return token !== null && !charged ? attempts - 1 : attempts;
}
