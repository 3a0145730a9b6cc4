import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import type { CancelResult } from '../contracts/message';
import type { CancelAllResult, CancelFilter } from '../contracts/queue';
import type { Matching } from '../storage/cancel-all';
import type { Session } from '../storage/connection';
import { CANCEL_NOTIFICATION } from '../storage/notifications';
import { identifier, key, storedTypeName, streamName, toMessageId } from '../support/fields';
import { optionsObject } from '../support/parse';
import { tenantOf, type Scope } from '../support/scope';
import { parseStrictFilter } from '../support/strict-filter';
import { quote } from '../support/text';
import { hasKind } from './define-message';
import type { Writer } from './writer';

const nameOf = (type: unknown): unknown =>
  hasKind(type, 'message', 'job', 'failure', 'event') ? (type as { name: string }).name : type;

const cancelFilter = optionsObject({
  type: z.preprocess(nameOf, storedTypeName).optional(),
  stream: streamName.optional(),
  entityId: identifier.optional(),
  userId: identifier.optional(),
  tenantId: identifier.optional(),
  correlationId: identifier.optional(),
  key: key.optional(),
  orderingKey: key.optional(),
});

export async function cancelMessage(writer: Writer, id: string): Promise<CancelResult> {
  if (typeof id !== 'string') throw new ValidationError(`cancel takes the id of a message, not ${quote(id)}.`);
  const messageId = toMessageId(id);
  return writeCancel(writer, async (session) =>
    messageId ? writer.outbox.store.cancel(session, messageId) : 'unknown',
  );
}

/** Checks a filter, and adds the tenant of the caller's scope. `inherited` applies where there is no async scope. */
export function toMatching(filter: CancelFilter, inherited: Scope | undefined): Matching {
  return { ...parseStrictFilter(cancelFilter, filter, 'Bad filter of cancelAll'), callerTenant: tenantOf(inherited) };
}

export async function cancelMatching(writer: Writer, matching: Matching): Promise<CancelAllResult> {
  return writeCancel(writer, (session) => writer.outbox.store.cancelAll(session, matching));
}

/**
 * Runs a cancel in the writer's transaction. If a running message was asked to stop, workers hear of it after the
 * commit.
 */
export function writeCancel<Result extends CancelResult | CancelAllResult>(
  writer: Writer,
  cancel: (session: Session) => Promise<Result>,
): Promise<Result> {
  return writer.write(async (session, notifications) => {
    const result = await cancel(session);
    const wasRequested = typeof result === 'object' ? result.requested > 0 : result === 'requested';
    if (wasRequested) notifications.add(CANCEL_NOTIFICATION);
    return result;
  });
}
