import type { Duration } from './duration';
import type { Identifier } from './identifier';

/**
 * Whose messages to erase. A message must match every field that is given. An empty filter is refused, and so is a
 * field that is `undefined`.
 */
export interface EraseFilter {
  userId?: Identifier;
  tenantId?: Identifier;
  entityId?: Identifier;
}

/** The options of `admin.erase`. */
export interface EraseOptions {
  /** How long to wait for handlers that are running to stop. Default: 10 seconds. */
  timeout?: Duration;
}

/** What `admin.erase` has done. */
export interface EraseResult {
  /** How many messages were deleted. */
  readonly erased: number;
  /**
   * How many messages are left because they are still running or locked, counting the workflows that they belong to.
   * Call `erase` again until this is 0.
   */
  readonly remaining: number;
}
