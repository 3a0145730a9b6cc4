import { z } from 'zod';
import { timerDuration } from '../core/duration';
import { MessagingError, ValidationError } from '../core/errors';
import { toMessageId } from '../core/fields';
import type { MessageState, Metadata } from '../core/message';
import { integer, optionsObject, parseOrThrow } from '../core/parse';
import { DeadlineError, pause, within } from '../core/waiting';
import type { AdminReads, AttemptErrorRow, MessageRow } from '../storage/admin-store';
import { filterShape, messageId, STATES } from './filter';
import type { AttemptError, MessageDetails, MessagePage, MessageSummary } from './message-contract';

/** The states that a message stays in, unless an operator retries it. */
export type FinalState = Exclude<MessageState, 'New' | 'InProgress'>;

/** `waitFor` ran out of time. The message is unaffected. */
export class WaitTimeoutError extends MessagingError {
  override name = 'WaitTimeoutError';
}

const filter = optionsObject(filterShape);
const listOptions = optionsObject({
  ...filterShape,
  limit: integer(1, 1000).default(50),
  cursor: messageId.optional(),
  order: z.enum(['newest', 'oldest']).default('newest'),
  includePayload: z.boolean().default(false),
});
const waitOptions = optionsObject({
  timeout: timerDuration(1).prefault('30s'),
  signal: z.instanceof(AbortSignal).optional(),
});

export async function getMessage(reads: AdminReads, given: string): Promise<MessageDetails | undefined> {
  const id = toMessageId(given);
  const row = id === undefined ? undefined : await reads.message(id, true);
  if (!row) return undefined;
  const errors = (await reads.errors(row.id)).map(toAttemptError);
  const { error, payload, metadata = {}, ...summary } = toSummary(row);
  const attempt = errors.findLast(({ name, message }) => name === error?.name && message === error.message);
  return { ...summary, payload, metadata, error: error && { ...error, stack: attempt?.stack }, errors };
}

export async function listMessages(reads: AdminReads, options: unknown): Promise<MessagePage> {
  const parsed = parseOrThrow(listOptions, options, 'Bad filter', ValidationError);
  const { limit, cursor, order, includePayload, state = STATES, ...conditions } = parsed;
  const selection = { ...conditions, states: state, [order === 'newest' ? 'idBelow' : 'idAbove']: cursor };
  const rows = await reads.messages(selection, { order, limit: limit + 1 }, includePayload);
  const messages = rows.slice(0, limit).map(toSummary);
  return { messages, nextCursor: rows.length > limit ? messages.at(-1)!.id : undefined };
}

export async function countMessages(reads: AdminReads, given: unknown): Promise<number> {
  const { state = STATES, ...conditions } = parseOrThrow(filter, given, 'Bad filter', ValidationError);
  return reads.count({ ...conditions, states: state });
}

export async function waitForMessage(reads: AdminReads, given: string, options: unknown): Promise<FinalState> {
  const id = parseOrThrow(messageId, given, 'Cannot wait', ValidationError);
  const { timeout, signal } = parseOrThrow(waitOptions, options, 'Bad options of waitFor', ValidationError);
  const over = new AbortController();
  let seen = 'The database gave no answer';
  const poll = async (): Promise<FinalState> => {
    for (let wait = 10; ; wait = Math.min(wait * 2, 250)) {
      signal?.throwIfAborted();
      over.signal.throwIfAborted();
      const state = (await reads.message(id, false))?.state;
      if (state && state !== 'New' && state !== 'InProgress') return state;
      // An unknown id may belong to a transaction that has yet to commit.
      seen = state ? `It is still ${state}` : 'There is no message with this id';
      await pause(wait, over.signal);
    }
  };
  try {
    return await within(timeout, 'The message', poll());
  } catch (error) {
    if (!(error instanceof DeadlineError)) throw error;
    throw new WaitTimeoutError(`The message ${id} did not finish in ${timeout} ms. ${seen}.`);
  } finally {
    over.abort();
  }
}

function toSummary(row: MessageRow): MessageSummary {
  const hasError = row.state !== 'Succeeded' && row.errorName !== null;
  return {
    id: row.id,
    type: row.type,
    stream: row.stream,
    state: row.state,
    attempts: row.attempts,
    priority: row.priority,
    entityId: row.entityId ?? undefined,
    userId: row.userId ?? undefined,
    tenantId: row.tenantId ?? undefined,
    correlationId: row.correlationId ?? undefined,
    key: row.key ?? undefined,
    orderingKey: row.orderingKey ?? undefined,
    owner: row.owner ?? undefined,
    parked: row.parked === 1,
    blocking: row.blocking === 1,
    createdAt: new Date(row.createdAt),
    availableAt: new Date(row.availableAt),
    finishedAt: row.finishedAt === null ? undefined : new Date(row.finishedAt),
    error: hasError ? { name: row.errorName, message: row.errorMessage ?? '' } : undefined,
    ...(row.payload !== undefined && readContent(row.payload, row.metadata ?? null)),
  };
}

type Content = Pick<MessageSummary, 'payload' | 'metadata' | 'payloadUnreadable'>;

/** A damaged row is the one that an operator most needs to see, so nothing here throws. */
function readContent(payloadText: string | null, metadataText: string | null): Content {
  const [payload, stored] = [tryJson(payloadText), tryJson(metadataText)];
  const metadata = (typeof stored === 'object' && stored !== null ? stored : {}) as Metadata;
  const unreadable = payload === undefined && payloadText !== null;
  return unreadable ? { payload: payloadText, metadata, payloadUnreadable: true } : { payload, metadata };
}

function tryJson(text: string | null): unknown {
  try {
    return text === null ? undefined : JSON.parse(text);
  } catch {
    return undefined;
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
