import { NIL } from 'uuid';
import type { Lock } from '../../storage/connection';
import { allOf, selectList } from '../../storage/sql';
import { keyOf } from '../../storage/tables';
import { slices } from '../../support/batch-queue';
import { lockName } from '../lock-name';
import { LOCK_WAIT_SECONDS } from './session-settings';
import { fromStandard, list, text, type MysqlSql } from './sql';
import type { MysqlTransaction } from './transaction';

// A lock through a secondary index would also take rows that are only looked at. So rows are found without a lock, and
// then locked by their primary key.
//
// A message that has a `key` is locked together with its row of waiting_key. A caller that enqueues under that key
// locks the waiting_key row first. To avoid a deadlock with such a caller, any code that waits for these locks takes
// them in the same order. Code that never waits may take the message first.

/** The most values in one IN list. From 1000 on, MariaDB turns a list into a subquery, which may scan the table. */
export const MAX_LIST = 500;

/**
 * SQL that takes a named lock for the session, and gives 1 if it got the lock. All databases of a server share the
 * names of locks, so the name includes a checksum of the database's.
 */
export function getLock(seconds: number, ...name: string[]): string {
  const digest = lockName(...name).slice(0, 40);
  return `GET_LOCK(CONCAT('${digest}', CRC32(DATABASE())), ${seconds})`;
}

export async function lockRows<Found>(transaction: MysqlTransaction, sql: MysqlSql, lock: Lock): Promise<Found[]> {
  const { table, ifLocked } = lock;
  const hasKeys = table === 'pending';
  const { keys, keyIds } = await find(transaction, sql, lock);
  if (keys.length === 0) return [];
  if (ifLocked === 'waitBriefly') await transaction.write(['SET innodb_lock_wait_timeout = 1']);
  if (ifLocked !== 'skip') await waitForKeys(transaction, sql, keyIds);

  const columns = selectList({ ...lock.columns, ...(hasKeys && { keyId: 't.key_id' }) });
  const results = await transaction.send(
    slices(keys, MAX_LIST).map((some) =>
      fromStandard(`SELECT ${columns} FROM ${sql.byKey(table)} WHERE ${allOf([`t.${keyOf(table)} IN ${list(some)}`, sql.forceSeek(table), lock.where])}
        FOR UPDATE${ifLocked === 'skip' ? ' SKIP LOCKED' : ''}`),
    ),
  );
  if (ifLocked === 'waitBriefly') await transaction.write([`SET innodb_lock_wait_timeout = ${LOCK_WAIT_SECONDS}`]);
  if (!hasKeys) return results.flatMap(({ rows }) => rows as Found[]);
  const rows = results.flatMap(({ rows }) => rows as Keyed[]);
  return (ifLocked === 'skip' ? await withFreeKeys(transaction, sql, rows) : rows).map(
    ({ keyId, ...row }) => row as Found,
  );
}

/**
 * Finds, without locking, the primary keys to lock and the ids of their waiting_key rows. The condition is tested here
 * first, because the server may keep its lock on a row that turns out not to match.
 */
async function find(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  lock: Lock,
): Promise<{ keys: string[]; keyIds: string[] }> {
  const { table, rows, where } = lock;
  const key = `t.${keyOf(table)}`;
  const select = `SELECT ${key} AS id, ${table === 'pending' ? 't.key_id' : 'NULL'} AS keyId`;
  const read = async (statements: string[]): Promise<(Keyed & { id: string })[]> =>
    (await transaction.send(statements.map(fromStandard))).flatMap(({ rows }) => rows as (Keyed & { id: string })[]);
  let found: Awaited<ReturnType<typeof read>> = [];
  if ('limit' in rows) {
    found = await read([
      `${select} FROM ${sql.scan(table, 't')} WHERE ${allOf([where])} ORDER BY ${rows.orderBy} LIMIT ${rows.limit}`,
    ]);
  } else if (rows.length > 0 && (where || table === 'pending')) {
    const among = (some: string[]): string =>
      `${select} FROM ${sql.byKey(table)} WHERE ${allOf([`${key} IN ${list(some)}`, where])}`;
    found = await read(slices(rows, MAX_LIST).map(among));
  }
  // A caller's snapshot may be too old to show a row that the caller can still lock. So in a caller's transaction, all
  // the given keys are tried.
  const keys = 'limit' in rows || (where && !transaction.isCallers) ? found.map(({ id }) => id) : rows;
  return { keys: [...new Set(keys)].sort(), keyIds: found.flatMap(({ keyId }) => keyId ?? []).sort() };
}

export interface Keyed {
  readonly keyId: string | null;
}

/** Locks the keys of these locked messages, and leaves out each message whose key a caller holds. */
export async function withFreeKeys<Row extends Keyed>(
  transaction: MysqlTransaction,
  sql: MysqlSql,
  rows: Row[],
): Promise<Row[]> {
  const keyIds = rows.flatMap(({ keyId }) => keyId ?? []);
  if (keyIds.length === 0) return rows;
  const results = await transaction.send(
    slices(keyIds, MAX_LIST).map(
      (some) =>
        `SELECT t.id FROM ${sql.byKey('waiting_key')} WHERE t.id IN ${list(some)} AND ${sql.forceSeek('waiting_key')} FOR UPDATE SKIP LOCKED`,
    ),
  );
  const won = new Set(results.flatMap(({ rows }) => (rows as { id: string }[]).map(({ id }) => id)));
  return rows.filter(({ keyId }) => keyId === null || won.has(keyId));
}

/**
 * Waits for the locks on rows of waiting_key. A row may be gone by now, and a locking read would then lock the gap in
 * the index. So this upserts each row instead, and deletes any placeholder that it has inserted.
 */
async function waitForKeys(transaction: MysqlTransaction, sql: MysqlSql, keyIds: readonly string[]): Promise<void> {
  await transaction.write(
    slices(keyIds, MAX_LIST).flatMap((some) => [
      `INSERT INTO ${sql.name('waiting_key')} (id, message_id) VALUES ${some.map((id) => `(${text(id)}, '${NIL}')`).join(', ')}
       ON DUPLICATE KEY UPDATE id = id`,
      `DELETE t FROM ${sql.byKey('waiting_key')} WHERE t.id IN ${list(some)} AND t.message_id = '${NIL}'`,
    ]),
  );
}

/**
 * Deletes the waiting_key rows of locked messages. It must run before the messages lose their `key_id` or their rows.
 */
export function freeKeysSql(sql: MysqlSql, ids: readonly string[]): string {
  return `DELETE k FROM ${sql.byKey('pending')} STRAIGHT_JOIN ${sql.name('waiting_key')} k FORCE INDEX (PRIMARY) ON k.id = t.key_id
    WHERE t.id IN ${list(ids)}`;
}
