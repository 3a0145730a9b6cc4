import type { MessageState } from '../contracts/message';

/**
 * Which messages an operator means. All that is given must hold, and instants are milliseconds since the epoch. A feature
 * adds fields of its own with `declare module`, and turns them into SQL in its `StorageExtension`.
 */
export interface Selection {
  /** Never empty. */
  readonly states: readonly MessageState[];
  readonly ids?: readonly string[];
  /** Bounds on the id. `idAbove` and `idBelow` exclude the given id, and `idAtMost` includes it. */
  readonly idAbove?: string;
  readonly idBelow?: string;
  readonly idAtMost?: string;
  readonly idEndsWith?: string;
  readonly stream?: string;
  readonly type?: string;
  readonly entityId?: string;
  readonly userId?: string;
  readonly tenantId?: string;
  readonly correlationId?: string;
  readonly orderingKey?: string;
  readonly owner?: string;
  readonly errorName?: string;
  readonly errorMessage?: string;
  readonly errorContains?: string;
  readonly delayed?: boolean;
  readonly parked?: boolean;
  readonly blocking?: boolean;
  readonly createdAfter?: number;
  readonly createdBefore?: number;
  readonly finishedAfter?: number;
  readonly finishedBefore?: number;
}
