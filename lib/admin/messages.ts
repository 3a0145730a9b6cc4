import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import type { Metadata } from '../contracts/message';
import { eventIdOf, textIn } from '../enqueue/extras';
import { toMessageId } from '../support/fields';
import { parseJson } from '../support/json';
import { integer, optionsObject, parseOrThrow } from '../support/parse';
import { fromStoredError } from '../support/stored-error';
import { filterShape, messageId, STATES } from './filter';
import { Finder } from './finder';
import type { AttemptError, MessageDetails, MessagePage, MessageSummary } from './message-contract';
import type { AdminReads } from './store/reads';
import type { AttemptErrorRow, MessageRow } from './store/rows';

const filter = optionsObject(filterShape);
const listOptions = optionsObject({
  ...filterShape,
  limit: integer(1, 1000).default(50),
  cursor: messageId.optional(),
  order: z.enum(['newest', 'oldest']).default('newest'),
  includePayload: z.boolean().default(false),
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
  if (ids === undefined) return undefined;
  if (ids.length === 0) return [];
  const rows = await reads.messages({ states: STATES, ids }, { order: 'oldest', limit: ids.length }, false);
  return rows.map((delivery) => ({ ...toSummary(delivery), eventId: row.id }));
}

function toSummary(row: MessageRow): MessageSummary {
  const hasError = row.state !== 'Succeeded' && row.errorName !== null;
  // A finished message keeps only its first due time, which `runNow` does not change. A message that was run early
  // would seem to have finished before it was due, so the finish caps that time.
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

/**
 * Parses a payload and its metadata. It never throws, since a damaged row is the one that an operator most needs to
 * see.
 */
function readContent(payloadText: string | null, metadataText: string | null): Content {
  const payload = tryJson(payloadText);
  const stored = tryJson(metadataText);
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

/**
 * Gives each error the number of operator's retries that followed it. A retry is not recorded, so it is inferred
 * wherever the numbers of the attempts start again.
 */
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
