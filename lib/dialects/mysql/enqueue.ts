import type { NewDelivery, Written } from '../../storage/connection';
import type { NewMessage } from '../../storage/records';
import { contentLength } from '../../storage/write-messages';
import { insertSql } from './insert';
import { reservePositions, type OrderingKey } from './nudges';
import { instant, integer, literal, NOW, text, type MysqlSql } from './sql';
import type { MysqlTransaction } from './transaction';
import { keepingInsertId } from './writes';

// A single message, and any message with a key, is written by the procedures that the SQL interface also uses. A batch
// of messages without keys is inserted directly, since a call for each would be much slower.

/** The session variables that receive the procedures' OUT arguments. */
const HOLDER = '@outbox_holder';
const STREAMS = '@outbox_streams';

const SHARED = ['id', 'priority', 'stream', 'type', 'ordering_key'];
const BODY = [...SHARED, 'created_at', 'scheduled_at', 'content_length', 'payload', 'metadata', 'extras', 'retry'];
const LABELS = ['entity_id', 'user_id', 'tenant_id', 'correlation_id'];
const PENDING = [...SHARED, 'available_at', 'parked', 'position', 'group_id'];

function contentOf(m: NewMessage): string[] {
  const texts = [m.payload, m.metadata, m.extras, m.retry, m.entityId, m.userId, m.tenantId, m.correlationId];
  return [integer(contentLength(m)), ...texts.map(text)];
}

/** The arguments that `enqueue_v3` and `write_v3` share. */
function argumentsOf(m: NewMessage): string {
  const due = [integer(m.priority), integer(m.delay), instant(m.availableAt)];
  const keys = [text(m.orderingKey), text(m.key), literal('flag', m.replace), text(m.groupId)];
  return [text(m.id), text(m.type), text(m.stream), ...due, ...contentOf(m), ...keys].join(', ');
}

function idempotencyOf({ idempotency }: NewMessage): string {
  return `${text(idempotency?.key)}, ${integer(idempotency?.window)}`;
}

/** Writes messages. Resolves with an entry for each message that was merged into a waiting one. */
export async function enqueue(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  batch: readonly NewMessage[],
): Promise<{ asked: string; waiting: string }[]> {
  const call = (m: NewMessage): string => `CALL ${sql.name('enqueue_v3')}(${argumentsOf(m)}, NULL, ${HOLDER})`;
  const keyed = batch.filter(({ key }) => key !== null);
  const written = keyed.length > 0 ? await callEach(transaction, keyed, call) : [];
  const rest = batch.filter(({ key }) => key === null);
  if (rest.length === 1) await transaction.write(rest.map(call));
  else if (rest.some(({ orderingKey }) => orderingKey !== null))
    await keepingInsertId(transaction, () => insertAll(transaction, sql, rest));
  else if (rest.length > 0) await insertAll(transaction, sql, rest);
  return written.flatMap(({ asked, holder }) => (asked === holder ? [] : { asked, waiting: holder }));
}

/**
 * Inserts messages that have no key. A message with an ordering key starts parked, with a nudge that asks a worker to
 * unpark the key's first message. So the caller need not read or lock the earlier messages of that key.
 */
async function insertAll(transaction: MysqlTransaction, sql: MysqlSql, batch: readonly NewMessage[]): Promise<void> {
  const ordered = batch.filter((m): m is NewMessage & OrderingKey => m.orderingKey !== null);
  const first = ordered.length > 0 ? await reservePositions(transaction, sql, ordered) : 0;
  const bodies: string[][] = [];
  const pending: string[][] = [];
  for (const [n, m] of batch.entries()) {
    const shared = [text(m.id), integer(m.priority), text(m.stream), text(m.type), text(m.orderingKey)];
    const due = m.availableAt === null ? literal('fromNow', m.delay) : instant(m.availableAt);
    bodies.push([...shared, NOW, due, ...contentOf(m)]);
    pending.push([
      ...shared,
      due,
      ...(m.orderingKey === null ? ['0', 'NULL'] : ['1', integer(first + n)]),
      text(m.groupId),
    ]);
  }
  await transaction.write([
    ...insertSql(sql.name('body'), [...BODY, ...LABELS], bodies),
    ...insertSql(sql.name('pending'), PENDING, pending),
  ]);
}

/** Calls `write_v3` for each message or event, in order and in one round trip. */
export function writeEach(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  batch: readonly NewMessage[],
  areEvents: boolean,
): Promise<Written[]> {
  const call = (m: NewMessage): string =>
    `CALL ${sql.name('write_v3')}(${areEvents}, ${argumentsOf(m)}, ${idempotencyOf(m)}, ${HOLDER}, ${STREAMS})`;
  return callEach(transaction, batch, call, areEvents);
}

/** Takes the idempotency key of each message, and writes no message. */
export function reserveKeys(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  batch: readonly NewMessage[],
): Promise<Written[]> {
  const call = (m: NewMessage): string =>
    `CALL ${sql.name('reserve_key_v3')}(${text(m.id)}, ${text(m.type)}, ${idempotencyOf(m)}, ${text(m.tenantId)}, ${HOLDER})`;
  return callEach(transaction, batch, call);
}

/** Writes the messages that stored events still owe to subscriptions. */
export function deliver(transaction: MysqlTransaction, sql: MysqlSql, batch: readonly NewDelivery[]): Promise<void> {
  return transaction.write(
    batch.map(({ eventId, subscription: { type, name, stream, priority } }) => {
      return `CALL ${sql.name('deliver')}(${[eventId, type, name, stream].map(text).join(', ')}, ${integer(priority)})`;
    }),
  );
}

/** The procedures return no rows, so that triggers may call them. So a SELECT of the OUT variables follows each call. */
async function callEach(
  transaction: MysqlTransaction,
  batch: readonly NewMessage[],
  call: (message: NewMessage) => string,
  withStreams = false,
): Promise<Written[]> {
  const read = `SELECT ${HOLDER} AS holder${withStreams ? `, ${STREAMS} AS streams` : ''}`;
  const results = await transaction.send(batch.flatMap((message) => [call(message), read]));
  return batch.map(({ id }, n) => ({ ...(results[2 * n + 1]!.rows[0] as Written), asked: id }));
}
