import type { WorkerIdentity } from '../../storage/dialect';
import type { Choice, ClaimedMessage, ClaimRequest, ClaimResult, GroupHeads, GroupWalk } from '../../storage/records';
import { selectList, type Columns, type Sql } from '../../storage/sql';
import { readJson } from '../../support/read-json';
import { toGroups, type Head } from '../heads';
import type { Database, Query } from './database';
import { PostgresSql } from './sql';
import { writeSql } from './writes';

/** Whether the guard of a throttle's choice found its row unchanged. If not, the statement must do nothing else. */
const GUARD_HELD = 'EXISTS (SELECT FROM guard)';

/** For a claim of fewer messages, planning `SPARSE_COLUMNS` would cost more than they save. */
const SPARSE_FROM = 100;

/**
 * The claim's columns, with the usual values sent as null, because the driver reads a null much faster than a value.
 * They keep the order that `claim_messages` gives them. Rows of two shapes would make V8 discard the code that it has
 * optimised for everything that handles a claimed message.
 */
const SPARSE_COLUMNS = `id, type, attempts, recovered OR NULL AS recovered,
  "cancelRequested" OR NULL AS "cancelRequested", ordered OR NULL AS ordered, deferred OR NULL AS deferred,
  "createdAt", nullif("scheduledAt", "createdAt") AS "scheduledAt",
  "entityId", "userId", "tenantId", "correlationId", retry, payload, metadata, extras`;

type Row = { -readonly [Column in keyof ClaimedMessage]: ClaimedMessage[Column] };

/** Claims messages in one statement. The search itself is in `schema/postgres/current/functions/claim_messages.sql`. */
export async function claim(
  { schema }: Database,
  query: Query,
  { instanceId, lease }: WorkerIdentity,
  { stream, types, limit, charged, token, inlineLength, cursor, choice }: ClaimRequest,
): Promise<ClaimResult> {
  const names = types.map((type) => type.name);
  const limits = types.map((type) => type.limit);
  const sql = new PostgresSql(schema);
  sql.parameters.push(stream, names, limits, limit, charged, token, instanceId, lease, inlineLength);
  const columns = limit < SPARSE_FROM ? '*' : SPARSE_COLUMNS;
  const call = (cursorSql: string, chosenSql: string): string =>
    `SELECT ${columns} FROM ${schema}.claim_messages($1, $2, $3, $4, $5, $6, $7, $8, $9, ${cursorSql}, ${chosenSql})`;

  let text: string;
  if (choice) {
    sql.parameters.push(choice.ids);
    text = guarded(sql, choice, call('NULL', `CASE WHEN ${GUARD_HELD} THEN $10::uuid[] ELSE '{}' END`));
  } else {
    sql.parameters.push(cursor ?? null);
    text = call('$10', 'NULL');
  }

  const rows = await query<Row>(text, sql.parameters);
  // The function always returns a summary row, so no rows means that the guard failed.
  if (rows.length === 0) return { messages: [], paused: false, more: true, contended: [], wasOutrun: true };
  const summary = readJson(rows[0]!.payload!) as Omit<ClaimResult, 'messages'>;
  return { ...summary, messages: rows.slice(1).map(restoreUsualValues) };
}

/** One statement that updates the choice's guard, and runs its inserts and the claim only if that changed a row. */
function guarded(sql: PostgresSql, choice: Choice, claimSql: string): string {
  const guard = `guard AS (${writeSql(sql, choice.guard)} RETURNING 1)`;
  const inserts = choice.inserts.map((insert, n) => `insert${n} AS (${writeSql(sql, insert)} WHERE ${GUARD_HELD})`);
  return `WITH ${[guard, ...inserts].join(', ')} ${claimSql} WHERE ${GUARD_HELD}`;
}

/** Undoes `SPARSE_COLUMNS`. */
function restoreUsualValues(row: Row): ClaimedMessage {
  row.scheduledAt ??= row.createdAt;
  row.recovered ??= false;
  row.cancelRequested ??= false;
  row.ordered ??= false;
  row.deferred ??= false;
  return row;
}

/** Reads the first rows of a throttle's next groups. The columns of `beside` are read in the same statement. */
export async function walkGroups<Beside>(
  { schema }: Database,
  query: Query,
  { stream, types, after, groups, each }: GroupWalk,
  beside: (sql: Sql) => Columns,
): Promise<Beside & { groups: GroupHeads[] }> {
  const sql = new PostgresSql(schema);
  sql.parameters.push(stream, types, after, groups, each);
  const columns = { ...beside(sql), groups: `${schema}.walk_groups($1, $2, $3, $4, $5)::text` };
  const [row] = await query<Beside & { groups: string }>(`SELECT ${selectList(columns)}`, sql.parameters);
  return { ...row!, groups: toGroups(readJson(row!.groups) as Head[]) };
}
