import { z } from 'zod';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { FinalState, MessageState, Metadata } from '../contracts/message';
import { eventIdOf, textIn } from '../enqueue/extras';
import { timerDuration } from '../support/duration';
import { toMessageId } from '../support/fields';
import { parseJson } from '../support/json';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { fromStoredError } from '../support/stored-error';
import { DeadlineError, pause, within } from '../support/waiting';
import { filterShape, messageId, STATES } from './filter';
import { Finder } from './finder';
import type { AttemptError, MessageDetails, MessagePage, MessageSummary } from './message-contract';
import type { AdminReads } from './store/reads';
import type { AttemptErrorRow, MessageRow } from './store/rows';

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
  const attempts = await reads.errors(row.id);
  const { error, payload, metadata = {}, waitingFor: _none, ...summary } = toSummary(row);
  const attempt = attempts.findLast(({ name, message }) => name === error?.name && message === error.message);
  const group = textIn(row.extras, 'group');
  const whole = error && fromStoredError({ ...error, stack: attempt?.stack ?? undefined });
  return {
    ...summary,
    payload,
    metadata,
    error: whole,
    errors: toAttemptErrors(attempts, row),
    ...(group !== undefined && { group }),
  };
}

export async function listMessages(reads: AdminReads, options: unknown): Promise<MessagePage> {
  const parsed = parseOrThrow(listOptions, options, 'Bad filter', ValidationError);
  const { limit, cursor, order, includePayload, state = STATES, ...conditions } = parsed;
  const selection = { ...conditions, states: state, [order === 'newest' ? 'idBelow' : 'idAbove']: cursor };
  const rows = await new Finder(reads).messages(selection, { order, limit: limit + 1 }, includePayload);
  const messages = rows.slice(0, limit).map(toSummary);
  return { messages, nextCursor: rows.length > limit ? messages.at(-1)!.id : undefined };
}

export async function countMessages(reads: AdminReads, given: unknown): Promise<number> {
  const { state = STATES, ...conditions } = parseOrThrow(filter, given, 'Bad filter', ValidationError);
  return new Finder(reads).count({ ...conditions, states: state });
}

/** Resolves with the ids of a message's deliveries, oldest first, or with undefined if the message is no event. */
export type DeliveryFinder = (event: MessageSummary) => Promise<string[] | undefined>;

export async function listDeliveries(
  reads: AdminReads,
  findDeliveries: DeliveryFinder,
  given: string,
): Promise<MessageSummary[] | undefined> {
  const eventId = toMessageId(given);
  const row = eventId === undefined ? undefined : await reads.message(eventId, false);
  // An event is stored as finished, with no attempt.
  if (!row?.finishedAt || row.attempts > 0) return undefined;
  const ids = await findDeliveries(toSummary(row));
  if (!ids?.length) return ids && [];
  const rows = await reads.messages({ states: STATES, ids }, { order: 'oldest', limit: ids.length }, false);
  return rows.map((delivery) => ({ ...toSummary(delivery), eventId: row.id }));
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
  // Only its first due time outlasts a message's finish, and `runNow` does not change that one.
  const ranAt = row.attempts > 0 ? row.finishedAt : null;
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
    delayed: row.delayed === 1,
    cancelRequested: row.cancelRequested === 1,
    createdAt: new Date(row.createdAt),
    availableAt: new Date(Math.min(row.availableAt, ranAt ?? Infinity)),
    finishedAt: row.finishedAt === null ? undefined : new Date(row.finishedAt),
    error: hasError ? { name: row.errorName, message: row.errorMessage ?? '' } : undefined,
    ...eventIdOf(row.extras),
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
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** A retry is not recorded, but shows where the numbers of the attempts start again. */
function toAttemptErrors(rows: AttemptErrorRow[], { state, attempts }: MessageRow): AttemptError[] {
  const isLastClean = state === 'Succeeded' || state === 'InProgress';
  const numbers = [...rows.map(({ attempt }) => attempt), isLastClean ? attempts : attempts + 1];
  let retries = 0;
  const latestFirst = [...rows.entries()].reverse().map(([n, row]) => {
    if (numbers[n + 1]! <= row.attempt) retries++;
    return { ...toAttemptError(row), ...(retries > 0 && { retriesSince: retries }) };
  });
  return latestFirst.reverse();
}

function toAttemptError({ name, message, stack, ...row }: AttemptErrorRow): AttemptError {
  return {
    ...row,
    ...fromStoredError({ name, message, stack: stack ?? undefined }),
    instanceId: row.instanceId ?? undefined,
    failedAt: new Date(row.failedAt),
  };
}
