import { READ_ONLY } from '../../drivers/postgres-errors';

export interface DriverError extends Error {
  readonly code?: string;
  /** Set only if the server raised the error. */
  readonly severity?: string;
  readonly routine?: string;
}

export const LOCK_TIMEOUT = '55P03';

export function codeOf(error: unknown): string {
  return (error as DriverError | undefined)?.code ?? '';
}

export function isFromServer(error: unknown): boolean {
  return (error as DriverError | undefined)?.severity !== undefined;
}

/** Whether the connection leads to a server that takes no writes, such as the old primary after a failover. */
export function isReadOnly(error: unknown): boolean {
  return (error as DriverError | undefined)?.code === READ_ONLY;
}
