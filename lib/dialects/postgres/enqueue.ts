import type { NewMessage } from '../../storage/records';
import { contentLength } from '../../storage/write-messages';
import { jsonArray, uuidArray } from './arrays';
import type { Database, Query } from './database';

/** Writes messages in one statement. Resolves with a row for each message that was merged into a waiting one. */
export async function enqueue<Merged>(db: Database, query: Query, batch: readonly NewMessage[]): Promise<Merged[]> {
  if (batch.length === 1 && hasNoOptions(batch[0]!)) {
    const parameters = argumentsOfOne(batch[0]!);
    await query(`SELECT ${db.schema}.enqueue_one(${placeholders(parameters)})`, parameters);
    return [];
  }
  const parameters = argumentsOfMany(batch);
  return query(`SELECT * FROM ${db.schema}.enqueue_many(${placeholders(parameters)})`, parameters);
}

/** Whether the message needs nothing that `enqueue_one` lacks. */
function hasNoOptions({ delay, availableAt, key, orderingKey, groupId }: NewMessage): boolean {
  return delay === 0 && availableAt === null && key === null && orderingKey === null && groupId === undefined;
}

function placeholders(parameters: readonly unknown[]): string {
  return parameters.map((_, n) => `$${n + 1}`).join(', ');
}

function argumentsOfOne(m: NewMessage): unknown[] {
  return [
    m.id,
    m.type,
    m.stream,
    m.priority,
    contentLength(m),
    m.payload,
    m.metadata,
    m.extras,
    m.retry,
    m.entityId,
    m.userId,
    m.tenantId,
    m.correlationId,
  ];
}

/** One array for each argument, in the short forms that `enqueue_many` accepts. */
function argumentsOfMany(batch: readonly NewMessage[]): unknown[] {
  /** Null in place of an array of nulls. */
  const optional = (read: (message: NewMessage) => unknown): unknown[] | null =>
    batch.some((message) => read(message) !== null) ? batch.map(read) : null;
  const optionalJson = (read: (message: NewMessage) => string | null): Buffer | null =>
    batch.some((message) => read(message) !== null) ? jsonArray(batch.map(read)) : null;
  /** A single element if every message has the same value. */
  const required = (read: (message: NewMessage) => unknown): unknown[] => {
    const first = read(batch[0]!);
    return batch.every((message) => read(message) === first) ? [first] : batch.map(read);
  };
  return [
    uuidArray(batch.map((m) => m.id)),
    required((m) => m.type),
    required((m) => m.stream),
    required((m) => m.priority),
    optional((m) => m.delay || null),
    optional((m) => m.availableAt),
    `{${batch.map(contentLength).join(',')}}`,
    optionalJson((m) => m.payload),
    optionalJson((m) => m.metadata),
    optionalJson((m) => m.extras),
    optionalJson((m) => m.retry),
    optional((m) => m.entityId),
    optional((m) => m.userId),
    optional((m) => m.tenantId),
    optional((m) => m.correlationId),
    optional((m) => m.orderingKey),
    optional((m) => m.key),
    optional((m) => m.replace || null),
    optional((m) => m.groupId ?? null),
  ];
}
