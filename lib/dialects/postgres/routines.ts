import type { NewDelivery, Written } from '../../storage/connection';
import type { NewMessage } from '../../storage/records';
import { contentLength } from '../../storage/write-messages';
import { jsonArray } from './arrays';
import type { Database, Query } from './database';

// Events and idempotency keys are written by SQL functions, so that the library and the SQL interface share their rules.

/** A function's arguments in order: the SQL type of each, and how to read its value from an item. */
type Arguments<Item> = readonly (readonly [type: string, read: (item: Item) => unknown])[];

const IDEMPOTENCY: Arguments<NewMessage> = [
  ['text', (m) => m.idempotency?.key ?? null],
  ['float8', (m) => m.idempotency?.window ?? null],
];

const ID_AND_TYPE: Arguments<NewMessage> = [
  ['uuid', (m) => m.id],
  ['text', (m) => m.type],
];

const MESSAGE: Arguments<NewMessage> = [
  ...ID_AND_TYPE,
  ['text', (m) => m.stream],
  ['integer', (m) => m.priority],
  ['float8', (m) => m.delay],
  ['timestamptz', (m) => m.availableAt],
  ['integer', contentLength],
  ['json', (m) => m.payload],
  ['json', (m) => m.metadata],
  ['json', (m) => m.extras],
  ['json', (m) => m.retry],
  ['text', (m) => m.entityId],
  ['text', (m) => m.userId],
  ['text', (m) => m.tenantId],
  ['text', (m) => m.correlationId],
  ['text', (m) => m.orderingKey],
  ['text', (m) => m.key],
  ['boolean', (m) => m.replace],
  ...IDEMPOTENCY,
];

const DELIVERY: Arguments<NewDelivery> = [
  ['uuid', (delivery) => delivery.eventId],
  ['text', (delivery) => delivery.subscription.type],
  ['text', (delivery) => delivery.subscription.event],
  ['text', (delivery) => delivery.subscription.name],
  ['text', (delivery) => delivery.subscription.stream],
  ['integer', (delivery) => delivery.subscription.priority],
];

/** Calls `write_message` for each message or event, in order and in one statement. */
export async function writeEach(
  { schema }: Database,
  query: Query,
  batch: readonly NewMessage[],
  areEvents: boolean,
): Promise<Written[]> {
  const call = (values: string[]): string => `${schema}.write_message(${areEvents}, ${values.join(', ')})`;
  const result = 'o_id AS holder, o_streams AS streams';
  if (batch.length > 1) {
    const { from, columns, parameters } = rowsOf(MESSAGE, batch);
    return query(`SELECT ${columns[0]} AS asked, ${result} FROM ${from}, LATERAL ${call(columns)}`, parameters);
  }
  // A single message is passed as plain values. Planning and reading arrays would take longer than writing it does.
  const sql = `SELECT $1::uuid AS asked, ${result} FROM ${call(MESSAGE.map(([type], n) => `$${n + 1}::${type}`))}`;
  return query(
    sql,
    MESSAGE.map(([, read]) => read(batch[0]!)),
  );
}

/** Takes the idempotency key of each message, and writes no message. */
export function reserveKeys({ schema }: Database, query: Query, batch: readonly NewMessage[]): Promise<Written[]> {
  const { from, columns, parameters } = rowsOf([...ID_AND_TYPE, ...IDEMPOTENCY, ['text', (m) => m.tenantId]], batch);
  return query(
    `SELECT ${columns[0]} AS asked, ${schema}.take_idempotency_key(${columns.join(', ')}) AS holder FROM ${from}`,
    parameters,
  );
}

/** Writes the messages that stored events still owe to subscriptions. */
export async function deliver({ schema }: Database, query: Query, batch: readonly NewDelivery[]): Promise<void> {
  const { from, columns, parameters } = rowsOf(DELIVERY, batch);
  const [eventId, ...subscription] = columns;
  await query(
    `SELECT ${schema}.deliver((SELECT b FROM ${schema}.body b WHERE b.id = ${eventId}),
       ARRAY[ROW(${subscription.join(', ')})::${schema}.subscription]) FROM ${from}`,
    parameters,
  );
}

/** Turns the items into a table for a FROM clause, with one row for each item and one array parameter for each column. */
function rowsOf<Item>(
  args: Arguments<Item>,
  items: readonly Item[],
): { from: string; columns: string[]; parameters: unknown[] } {
  const columns = args.map((_, n) => `a${n}`);
  return {
    from: `unnest(${args.map(([type], n) => `$${n + 1}::${type}[]`).join(', ')}) items(${columns.join(', ')})`,
    columns,
    parameters: args.map(([type, read]) =>
      type === 'json' ? jsonArray(items.map(read) as (string | null)[]) : items.map(read),
    ),
  };
}
