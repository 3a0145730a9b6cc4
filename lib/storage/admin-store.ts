import type { MessageState } from '../core/message';
import type { Labels } from './records';

/** One message as operators see it. Instants are milliseconds since the epoch. */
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
  readonly createdAt: number;
  readonly availableAt: number;
  readonly finishedAt: number | null;
  readonly payload: string | null;
  readonly metadata: string | null;
}

export interface AttemptErrorRow {
  readonly attempt: number;
  readonly instanceId: string | null;
  readonly failedAt: number;
  readonly name: string;
  readonly message: string;
  readonly stack: string | null;
}

/** What operators read and do. */
export interface AdminStore {
  /** One message with the errors of its attempts, oldest first. */
  get(id: string): Promise<{ message: MessageRow; errors: AttemptErrorRow[] } | undefined>;
}
