import type { MessageState } from '../../contracts/message';
import type { SkipCode } from '../../contracts/workflows';
import type { Connection } from '../../storage/connection';
import { CANCEL_NOTIFICATION, type Notification } from '../../storage/notifications';
import type { Labels } from '../../storage/records';

// Throughout this file, instants are milliseconds since the epoch.

/** The first `limit` messages in the order of their ids, which is the order of their creation. */
export interface Slice {
  readonly order: 'newest' | 'oldest';
  readonly limit: number;
}

/** One message as operators see it. */
export interface MessageRow extends Labels {
  readonly id: string;
  readonly type: string;
  readonly stream: string;
  readonly state: MessageState;
  readonly attempts: number;
  readonly priority: number;
  readonly key: string | null;
  readonly orderingKey: string | null;
  readonly owner: string | null;
  readonly parked: 0 | 1;
  readonly blocking: 0 | 1;
  readonly delayed: 0 | 1;
  readonly cancelRequested: 0 | 1;
  readonly createdAt: number;
  readonly availableAt: number;
  readonly finishedAt: number | null;
  /** The outcome's error, or else that of the last failed attempt. */
  readonly errorName: string | null;
  readonly errorMessage: string | null;
  /** Absent unless content was asked for. */
  readonly payload?: string | null;
  readonly metadata?: string | null;
  readonly extras?: string | null;
}

export interface AttemptErrorRow {
  readonly attempt: number;
  readonly instanceId: string | null;
  readonly failedAt: number;
  readonly name: string;
  readonly message: string;
  readonly stack: string | null;
}

export interface StreamAndType {
  readonly stream: string;
  readonly type: string;
}

export interface DepthRow extends StreamAndType {
  readonly due: number;
  readonly delayed: number;
  readonly parked: number;
  readonly inProgress: number;
  readonly lag: number;
}

export interface CountRow extends StreamAndType {
  readonly count: number;
}

export interface BehindRow extends CountRow {
  readonly headType: string;
}

export interface FailureRow {
  readonly type: string;
  readonly errorName: string;
  readonly errorMessage: string;
  readonly count: number;
  readonly firstFailedAt: number;
  readonly lastFailedAt: number;
}

export interface TenantFailureRow extends FailureRow {
  readonly tenantId: string | null;
  /** The id of one message of the group. */
  readonly id: string;
}

export interface FinalErrorRow {
  readonly id: string;
  readonly tenantId: string | null;
  readonly type: string;
  readonly errorName: string;
  readonly errorMessage: string;
  readonly finishedAt: number;
}

export interface HoldingRow extends CountRow {
  readonly owner: string;
}

/** A message that an action has changed, or for which it has left a cancel request. */
export interface Touched {
  readonly stream: string;
  readonly requested: 0 | 1;
}

/** Called in the transaction of a retry, with the messages that it has locked. Resolves with those to skip, and why. */
export type RetryReviewer = (connection: Connection, ids: readonly string[]) => Promise<ReadonlyMap<string, SkipCode>>;

/** What workers must hear after an operator's action on these messages. */
export function notificationsOf(touched: readonly Touched[]): Set<Notification> {
  return new Set(touched.map(({ stream, requested }) => (requested ? CANCEL_NOTIFICATION : stream)));
}
