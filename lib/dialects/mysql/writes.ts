import { allOf } from '../../storage/sql';
import { definitionOf, keyOf, kindOf, type Table } from '../../storage/tables';
import type { Row, Write } from '../../storage/writes';
import { slices, toBatches } from '../../support/batch-queue';
import { insertSql, lengthOf, type Cells } from './insert';
import { freeKeysSql, MAX_LIST } from './locks';
import { reservePositions, orderingKeyOf, nudgeNextSql, POSITIONS_PER_NUDGE } from './nudges';
import { fromStandard, integer, list, literal, text, type MysqlSql } from './sql';
import { PACKET_LENGTH } from './statement-sender';
import { query, type MysqlTransaction } from './transaction';

export async function writeAll(transaction: MysqlTransaction, sql: MysqlSql, writes: readonly Write[]): Promise<void> {
  const work = async (): Promise<void> => {
    const statements: string[][] = [];
    // A nudge takes its priority from the message that is next once the other writes are done.
    const inOrder = [...writes.filter((write) => !isNudge(write)), ...writes.filter(isNudge)];
    for (const write of inOrder) statements.push(await statementsOf(transaction, sql, write));
    await transaction.write(statements.flat());
  };
  const isNumbered = writes.some(
    ({ action, table }) => action === 'insert' && definitionOf(table).counter !== undefined,
  );
  return isNumbered ? keepingInsertId(transaction, work) : work();
}

function isNudge({ action, table }: Write): boolean {
  return action === 'insert' && table === 'nudge';
}

/** Runs `work`, and then restores LAST_INSERT_ID(), which the caller may still need for an insert of its own. */
export async function keepingInsertId(transaction: MysqlTransaction, work: () => Promise<void>): Promise<void> {
  if (!transaction.isCallers) return work();
  await transaction.send(['SET @outbox_insert_id = LAST_INSERT_ID()']);
  await work();
  await transaction.send(['DO LAST_INSERT_ID(@outbox_insert_id)']);
}

async function statementsOf(transaction: MysqlTransaction, sql: MysqlSql, write: Write): Promise<string[]> {
  const { action, table, rows } = write;
  if (action === 'delete' && table === 'cancel_request') return deleteRequests(transaction, sql, write);
  if (isNudge(write)) return nudgeNextSql(sql, rows.map(orderingKeyOf));
  if (action !== 'insert' || table !== 'pending' || !rows.some((row) => row.ordering_key)) return writeSql(sql, write);
  const statements: string[] = [];
  for (const some of slices(rows, POSITIONS_PER_NUDGE)) {
    const keys = some.filter((row) => row.ordering_key).map(orderingKeyOf);
    const first = keys.length > 0 ? await reservePositions(transaction, sql, keys) : 0;
    const cells = some.map((row, n) => [...cellsOf(table, row), integer(first + n)]);
    statements.push(...insertSql(sql.name(table), [...Object.keys(rows[0]!), 'position'], cells));
  }
  return statements;
}

/** The statements of one write, for the writes that need no read first. */
export function writeSql(sql: MysqlSql, { action, table, rows, by, where }: Write): string[] {
  const columns = Object.keys(rows[0]!);
  if (action === 'insert' || action === 'replace') {
    const cells = rows.map((row) => cellsOf(table, row, columns));
    return insertSql(sql.name(table), columns, cells, action.toUpperCase());
  }
  const key = by ?? keyOf(table);
  const sorted = [...rows].sort((a, b) => (a[key]! < b[key]! ? -1 : 1));
  const condition = (keys: Cells): string =>
    allOf([`t.${key} IN (${keys.join(', ')})`, sql.forceSeek(table), where && fromStandard(where(sql))]);
  const dropsKeys = table === 'pending' && (action === 'delete' || columns.includes('key'));
  const ids = dropsKeys ? sorted.map(({ id }) => id as string) : [];
  const before = slices(ids, MAX_LIST).map((some) => freeKeysSql(sql, some));
  if (action === 'delete') {
    // The index that a column such as workflow_id leads is named after it.
    const index = key === keyOf(table) ? 'PRIMARY' : `${table}_of_${key.replace(/_id$/, '')}`;
    const from = `${sql.scan(table, 't')} FORCE INDEX (${index})`;
    const keys = sorted.map((row) => text(row[key] as string));
    return [...before, ...slices(keys, MAX_LIST).map((some) => `DELETE t FROM ${from} WHERE ${condition(some)}`)];
  }
  const changed = columns.filter((column) => column !== key);
  const cells = sorted.map((row) => cellsOf(table, row, [key, ...changed]));
  const updates = toBatches(cells, { maxCount: MAX_LIST, maxLength: PACKET_LENGTH, lengthOf }).map((some) => {
    const assignments = changed.map((column, n) => `t.\`${column}\` = ${valueByKey(key, some, n + 1)}`);
    if (dropsKeys) assignments.push('t.key_id = NULL');
    return `UPDATE ${sql.byKey(table)} SET ${assignments.join(', ')} WHERE ${condition(some.map(([id]) => id!))}`;
  });
  return [...before, ...updates];
}

function cellsOf(table: Table, row: Row, columns = Object.keys(row)): string[] {
  return columns.map((column) => literal(kindOf(table, column), row[column] ?? null));
}

/** An expression that gives each row its own value of a column, so that one UPDATE serves many rows. */
function valueByKey(key: string, rows: readonly Cells[], column: number): string {
  const last = rows.at(-1)![column]!;
  const others = rows.filter((cells) => cells[column] !== last);
  if (others.length === 0) return last;
  return `CASE t.${key} ${others.map((cells) => `WHEN ${cells[0]} THEN ${cells[column]}`).join(' ')} ELSE ${last} END`;
}

/**
 * Locks the cancel requests to delete, and gives the statements that delete them. A plain DELETE would lock all that
 * its condition reads, and would wait for a request that a caller has yet to commit.
 */
async function deleteRequests(transaction: MysqlTransaction, sql: MysqlSql, { rows, where }: Write): Promise<string[]> {
  const isMeant = allOf([`t.message_id IN ${list(rows.map((row) => row.message_id as string))}`, where?.(sql)]);
  const numbersOf = async (statement: string): Promise<number[]> =>
    (await query<{ number: number }>(transaction, statement)).map(({ number }) => number);
  const found = await numbersOf(
    fromStandard(`SELECT t.number FROM ${sql.scan('cancel_request', 't')} WHERE ${isMeant}`),
  );
  const statements: string[] = [];
  for (const some of slices(found, MAX_LIST)) {
    const from = (numbers: number[]): string =>
      `FROM ${sql.byKey('cancel_request')} WHERE t.number IN (${numbers.join(', ')}) AND ${sql.forceSeek('cancel_request')}`;
    const locked = await numbersOf(`SELECT t.number ${from(some)} FOR UPDATE SKIP LOCKED`);
    if (locked.length > 0) statements.push(`DELETE t ${from(locked)}`);
  }
  return statements;
}
