import { z } from 'zod';
import type { Logger } from '../contracts/logger';

/** Checks a `logger` option; the default is the console. */
export const loggerOption = z
  .custom<Logger>((value) => {
    const logger = value as Partial<Logger> | null;
    return typeof logger?.warn === 'function' && typeof logger.error === 'function';
  }, 'must have the methods warn and error')
  .optional()
  .transform((logger) => guard(logger ?? console));

/**
 * The loggers that `guard` has made. One may be passed on as the option of an inner worker, and must not be wrapped
 * again, or its lines would get the prefix twice.
 */
const guarded = new WeakSet<Logger>();

/** Keeps each entry on one line with no terminal escapes, and keeps a broken logger from ending a worker. */
function guard(logger: Logger): Logger {
  if (guarded.has(logger)) return logger;
  const write = (level: keyof Logger, message: string): void => {
    try {
      logger[level](`[typeorm-outbox] ${message.replace(/\p{Cc}+/gu, ' ')}`);
    } catch {
      // There is nowhere left to report this.
    }
  };
  const safe: Logger = { warn: (message) => write('warn', message), error: (message) => write('error', message) };
  guarded.add(safe);
  return safe;
}
