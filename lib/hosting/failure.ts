import { describeError, errorClass, withReasons } from '../support/describe-error';

/** Whether `error` only reports that `signal` was aborted: it is an AbortError, or its cause is the signal's reason. */
export function isCleanAbort(error: unknown, signal: AbortSignal): boolean {
  if (!signal.aborted) return false;
  try {
    return describeError(error).name === 'AbortError' || (error as Error).cause === signal.reason;
  } catch {
    return false;
  }
}

/** An error as one log line, with its causes and the place where it was thrown. */
export function summarise(error: unknown): string {
  const info = describeError(error);
  const line = `${errorClass(error)}: ${withReasons(info)}`;
  const place = info.stack?.match(/^ +(at .+)$/m)?.[1];
  return place ? `${line} (${place})` : line;
}
