import { allOf } from '../../storage/sql';
import { definitionOf, keyOf, kindOf, type Table } from '../../storage/tables';
import type { Row, Write } from '../../storage/writes';
import { slices, toBatches } from '../../support/batch-queue';
import { PACKET_LENGTH } from './statement-sender';
import { query, type MysqlTransaction } from './transaction';
import { freeKeysSql, MAX_LIST } from './locks';
import { fromStandard, integer, list, literal, text, type MysqlSql } from './sql';

/** A position in a line is that of a nudge times this, plus a row's place among those written with the nudge. */
export const PLACES = 1024;

/** How many ordering keys one statement looks up the next message of. */
const LINES_PER_LOOK = 100;

type Cells = readonly string[];

const lengthOf = (cells: Cells): number => cells.reduce((sum, { length }) => sum + length + 60, 0);

export function insertSql(table: string, columns: Cells, rows: readonly Cells[], verb = 'INSERT'): string[] {
  const head = `${verb} INTO ${table} (${columns.map((column) => `\`${column}\``).join(', ')}) VALUES `;
  return toBatches(rows, { maxCount: Infinity, maxLength: PACKET_LENGTH, lengthOf }).map(
    (some) => head + some.map((cells) => `(${cells.join(', ')})`).join(',\n'),
  );
}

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

/** Leaves LAST_INSERT_ID() as the caller's own insert has set it. */
export async function keepingInsertId(transaction: MysqlTransaction, work: () => Promise<void>): Promise<void> {
  if (!transaction.isCallers) return work();
  await transaction.send(['SET @outbox_insert_id = LAST_INSERT_ID()']);
  await work();
  await transaction.send(['DO LAST_INSERT_ID(@outbox_insert_id)']);
}

export interface Line {
  readonly stream: string;
  readonly orderingKey: string;
  readonly priority?: number;
}

function lineOf(row: Row): Line {
  return { stream: row.stream as string, orderingKey: row.ordering_key as string, priority: row.priority as number };
}

/** Each ordering key once, with the highest of its priorities. */
function distinct(lines: readonly Line[]): Line[] {
  const urgentLast = [...lines].sort((a, b) => (a.priority ?? 0) - (b.priority ?? 0));
  return [...new Map(urgentLast.map((line) => [`${line.stream}\n${line.orderingKey}`, line])).values()];
}

function nudgeSql(sql: MysqlSql, lines: readonly Line[], urgencyOf: (line: Line, n: number) => string): string[] {
  const rows = lines.map((line, n) => [urgencyOf(line, n), text(line.stream), text(line.orderingKey)]);
  return insertSql(sql.name('nudge'), ['urgency', 'stream', 'ordering_key'], rows);
}

/**
 * Asks workers to look at each of these ordering keys, with the priority of the key's next message. The priorities pass
 * through variables, since a query inside the INSERT would lock what it reads.
 */
export function nudgeNextSql(sql: MysqlSql, lines: readonly Line[]): string[] {
  const variable = (_: Line, n: number): string => `@outbox_urgency_${n}`;
  const urgencyOfNext = (line: Line): string => `COALESCE((
    SELECT p.urgency FROM ${sql.scan('pending', 'p')} FORCE INDEX (pending_order)
    WHERE p.ordering_key = ${text(line.orderingKey)} AND p.stream = ${text(line.stream)}
    ORDER BY p.parked, p.position LIMIT 1), 0)`;
  return slices(distinct(lines), LINES_PER_LOOK).flatMap((some) => [
    `SELECT ${some.map(urgencyOfNext).join(', ')} INTO ${some.map(variable).join(', ')}`,
    ...nudgeSql(sql, some, variable),
  ]);
}

/** Nudges, and resolves with the first of {@sender PLACES} positions that lie behind all that were given out before. */
export async function joinLines(transaction: MysqlTransaction, sql: MysqlSql, lines: readonly Line[]): Promise<number> {
  const nudges = nudgeSql(sql, distinct(lines), ({ priority = 0 }) => integer(-priority));
  return (await transaction.send(nudges))[0]!.insertId * PLACES;
}

async function statementsOf(transaction: MysqlTransaction, sql: MysqlSql, write: Write): Promise<string[]> {
  const { action, table, rows } = write;
  if (action === 'delete' && table === 'cancel_request') return deleteRequests(transaction, sql, write);
  if (isNudge(write)) return nudgeNextSql(sql, rows.map(lineOf));
  if (action !== 'insert' || table !== 'pending' || !rows.some((row) => row.ordering_key)) return writeSql(sql, write);
  const statements: string[] = [];
  for (const some of slices(rows, PLACES)) {
    const lines = some.filter((row) => row.ordering_key).map(lineOf);
    const first = lines.length > 0 ? await joinLines(transaction, sql, lines) : 0;
    const cells = some.map((row, n) => [...cellsOf(table, row), integer(first + n)]);
    statements.push(...insertSql(sql.name(table), [...Object.keys(rows[0]!), 'position'], cells));
  }
  return statements;
}

export function writeSql(sql: MysqlSql, { action, table, rows, by, where }: Write): string[] {
  const columns = Object.keys(rows[0]!);
  if (action === 'insert' || action === 'replace') {
    const cells = rows.map((row) => cellsOf(table, row, columns));
    return insertSql(sql.name(table), columns, cells, action.toUpperCase());
  }
  const key = by ?? keyOf(table);
  const sorted = [...rows].sort((a, b) => (a[key]! < b[key]! ? -1 : 1));
  const condition = (keys: Cells): string =>
    allOf([`t.${key} IN (${keys.join(', ')})`, sql.seeks(table), where && fromStandard(where(sql))]);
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

function valueByKey(key: string, rows: readonly Cells[], column: number): string {
  const last = rows.at(-1)![column]!;
  const others = rows.filter((cells) => cells[column] !== last);
  if (others.length === 0) return last;
  return `CASE t.${key} ${others.map((cells) => `WHEN ${cells[0]} THEN ${cells[column]}`).join(' ')} ELSE ${last} END`;
}

/** A request that a caller has yet to commit is not waited for, and a DELETE would lock what its condition reads. */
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
      `FROM ${sql.byKey('cancel_request')} WHERE t.number IN (${numbers.join(', ')}) AND ${sql.seeks('cancel_request')}`;
    const locked = await numbersOf(`SELECT t.number ${from(some)} FOR UPDATE SKIP LOCKED`);
    if (locked.length > 0) statements.push(`DELETE t ${from(locked)}`);
  }
  return statements;
}
