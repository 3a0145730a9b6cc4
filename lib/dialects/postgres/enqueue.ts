import { contentLength } from '../../storage/batches';
import type { NewMessage } from '../../storage/records';
import { jsonArray, uuidArray } from './arrays';
import type { Database, Query } from './database';

export function enqueue<Found>(db: Database, query: Query, batch: readonly NewMessage[]): Promise<Found[]> {
  if (batch.some(({ groupId }) => groupId) && batch.every(({ key }) => key === null)) {
    const parameters = [...toColumns(batch).slice(0, 16), batch.map(({ groupId }) => groupId ?? null)];
    const call = `${db.schema}.enqueue_in_groups(${parameters.map((_, n) => `$${n + 1}`).join(', ')})`;
    return query(`SELECT ${call}`, parameters).then(() => []);
  }
  if (batch.length === 1 && isPlain(batch[0]!)) return enqueueOne(db, query, batch[0]!).then(() => []);
  return query(callWithArrays(db), toColumns(batch));
}

function enqueueOne({ schema }: Database, query: Query, m: NewMessage): Promise<unknown> {
  const content = [contentLength(m), m.payload, m.metadata, m.extras, m.retry];
  const labels = [m.entityId, m.userId, m.tenantId, m.correlationId];
  const parameters = [m.id, m.type, m.stream, m.priority, ...content, ...labels];
  return query(`SELECT ${schema}.enqueue_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`, parameters);
}

function isPlain({ delay, availableAt, key, orderingKey }: NewMessage): boolean {
  return delay === 0 && availableAt === null && key === null && orderingKey === null;
}

function callWithArrays({ schema }: Database): string {
  return `SELECT * FROM ${schema}.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)`;
}

function toColumns(batch: readonly NewMessage[]): unknown[] {
  const column = (read: (message: NewMessage) => unknown): unknown[] | null =>
    batch.some((message) => read(message) !== null) ? batch.map(read) : null;
  const required = (read: (message: NewMessage) => unknown): unknown[] => {
    const first = read(batch[0]!);
    return batch.every((message) => read(message) === first) ? [first] : batch.map(read);
  };
  const json = (read: (message: NewMessage) => string | null): Buffer | null =>
    batch.some((message) => read(message) !== null) ? jsonArray(batch.map(read)) : null;
  return [
    uuidArray(batch.map((m) => m.id)),
    required((m) => m.type),
    required((m) => m.stream),
    required((m) => m.priority),
    column((m) => m.delay || null),
    column((m) => m.availableAt),
    `{${batch.map(contentLength).join(',')}}`,
    json((m) => m.payload),
    json((m) => m.metadata),
    json((m) => m.extras),
    json((m) => m.retry),
    column((m) => m.entityId),
    column((m) => m.userId),
    column((m) => m.tenantId),
    column((m) => m.correlationId),
    column((m) => m.orderingKey),
    column((m) => m.key),
    column((m) => m.replace || null),
  ];
}
