import type { ErrorInfo } from '../core/error-info';
import { toMessageId } from '../core/fields';
import type { Message, MessageState, Metadata } from '../core/message';
import type { AdminStore, AttemptErrorRow } from '../storage/admin-store';

/** The error of one failed attempt. */
export interface AttemptError extends ErrorInfo {
  readonly attempt: number;
  readonly failedAt: Date;
  readonly instanceId?: string;
}

/** One message with its state. The payload is as it was stored, before its schema. */
export interface MessageDetails extends Message {
  readonly state: MessageState;
  readonly attempts: number;
  readonly priority: number;
  readonly key?: string;
  readonly orderingKey?: string;
  /** The instance that holds it while it is InProgress. */
  readonly owner?: string;
  readonly availableAt: Date;
  readonly finishedAt?: Date;
  /** The last error, unless it has succeeded since. */
  readonly error?: ErrorInfo;
  /** Oldest first. */
  readonly errors: readonly AttemptError[];
}

/** Queries and actions for operators. */
export class Admin {
  constructor(private readonly store: AdminStore) {}

  /** One message, or undefined if there is none with this id. */
  async get(id: string): Promise<MessageDetails | undefined> {
    const messageId = toMessageId(id);
    const found = messageId === undefined ? undefined : await this.store.get(messageId);
    if (!found) return undefined;
    const { message: row } = found;
    const errors = found.errors.map(toAttemptError);
    const last = row.state === 'Succeeded' ? undefined : errors.at(-1);
    return {
      id: row.id,
      type: row.type,
      stream: row.stream,
      state: row.state,
      attempts: row.attempts,
      priority: row.priority,
      payload: row.payload === null ? undefined : JSON.parse(row.payload),
      metadata: JSON.parse(row.metadata ?? '{}') as Metadata,
      entityId: row.entityId ?? undefined,
      userId: row.userId ?? undefined,
      tenantId: row.tenantId ?? undefined,
      correlationId: row.correlationId ?? undefined,
      key: row.key ?? undefined,
      orderingKey: row.orderingKey ?? undefined,
      owner: row.owner ?? undefined,
      createdAt: new Date(row.createdAt),
      availableAt: new Date(row.availableAt),
      finishedAt: row.finishedAt === null ? undefined : new Date(row.finishedAt),
      error: last && { name: last.name, message: last.message, stack: last.stack },
      errors,
    };
  }
}

function toAttemptError(row: AttemptErrorRow): AttemptError {
  return {
    ...row,
    stack: row.stack ?? undefined,
    instanceId: row.instanceId ?? undefined,
    failedAt: new Date(row.failedAt),
  };
}
