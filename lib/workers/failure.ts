import { describeError } from '../core/error-info';

/** Whether `error` only reports that `signal` was aborted, in itself or through its cause. */
export function isCleanAbort(error: unknown, signal: AbortSignal): boolean {
  if (!signal.aborted) return false;
  try {
    return describeError(error).name === 'AbortError' || (error as Error).cause === signal.reason;
  } catch {
    return false;
  }
}

/** An error as one log line, with the place where it was thrown. */
export function summarise(error: unknown): string {
  const { name, message, stack } = describeError(error);
  const place = stack?.match(/^ +(at .+)$/m)?.[1];
  return place ? `${name}: ${message} (${place})` : `${name}: ${message}`;
}
