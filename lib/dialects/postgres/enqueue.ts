import type { NewMessage } from '../../storage/records';
import { contentLength, toBatches } from '../batches';
import { jsonArray, uuidArray } from './arrays';
import type { Database, Query } from './database';

const ROWS_PER_STATEMENT = 5000;

export function toStatements(messages: readonly NewMessage[]): NewMessage[][] {
  return toBatches(messages, ROWS_PER_STATEMENT);
}

/** Writes the batches in turn. Resolves with the id that waits in place of each message whose key was taken. */
export async function writeMessages(
  db: Database,
  query: Query,
  batches: readonly NewMessage[][],
): Promise<Map<string, string>> {
  const twins = new Map<string, string>();
  for (const batch of batches) {
    const rows = await query<{ asked: string; waiting: string }>(
      `SELECT * FROM ${db.schema}.enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)`,
      toColumns(batch),
    );
    for (const { asked, waiting } of rows) twins.set(asked, waiting);
  }
  return twins;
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
