import type { Columns } from '../../storage/dialect';
import type { ClaimedMessage, ClaimRequest, ClaimResult, GroupHeads, GroupWalk } from '../../storage/records';
import { selectList, type Sql } from '../../storage/sql';
import type { WorkerIdentity } from '../../storage/worker-store';
import { readJson } from '../../support/read-json';
import { toGroups, type Head } from '../heads';
import type { Database, Query } from './database';
import { PostgresSql } from './sql';
import { writeSql } from './writes';

const HAS_WON = 'EXISTS (SELECT FROM guard)';

/** A small claim would spend more on planning `SPARSE_COLUMNS` than they save. */
const MANY = 100;

/**
 * The driver reads a null much faster than a value, so what is usual is sent as null. The order is the function's own,
 * since a row of another shape makes V8 throw away the code that it has compiled for a message's whole way.
 */
const SPARSE_COLUMNS = `id, type, attempts, recovered OR NULL AS recovered,
  "cancelRequested" OR NULL AS "cancelRequested", ordered OR NULL AS ordered, deferred OR NULL AS deferred,
  "createdAt", nullif("scheduledAt", "createdAt") AS "scheduledAt",
  "entityId", "userId", "tenantId", "correlationId", retry, payload, metadata, extras`;

type Row = { -readonly [Column in keyof ClaimedMessage]: ClaimedMessage[Column] };

export async function claim(
  { schema }: Database,
  query: Query,
  { instanceId, lease }: WorkerIdentity,
  { stream, types, limit, charged, token, inlineLength, cursor, choice }: ClaimRequest,
): Promise<ClaimResult> {
  const [names, limits] = [types.map((type) => type.name), types.map((type) => type.limit)];
  const sql = new PostgresSql(schema);
  sql.parameters.push(stream, names, limits, limit, charged, token, instanceId, lease, inlineLength);
  sql.parameters.push(choice ? JSON.stringify(choice.ids) : (cursor ?? null));
  const columns = limit < MANY ? '*' : SPARSE_COLUMNS;
  const call = (last: string): string =>
    `SELECT ${columns} FROM ${schema}.claim($1, $2, $3, $4, $5, $6, $7, $8, $9, ${last})`;
  const text = choice
    ? `WITH guard AS (${writeSql(sql, choice.guard)} RETURNING 1)
       ${choice.inserts.map((insert, n) => `, insert${n} AS (${writeSql(sql, insert)} WHERE ${HAS_WON})`).join('')}
       ${call(`CASE WHEN ${HAS_WON} THEN $10::jsonb ELSE '[]' END`)} WHERE ${HAS_WON}`
    : call('$10');
  const rows = await query<Row>(text, sql.parameters);
  if (rows.length === 0) return { messages: [], paused: false, more: true, contended: [], wasOutrun: true };
  const summary = readJson(rows[0]!.payload!) as Omit<ClaimResult, 'messages'>;
  return { ...summary, messages: rows.slice(1).map(fillIn) };
}

function fillIn(row: Row): ClaimedMessage {
  row.scheduledAt ??= row.createdAt;
  row.recovered ??= false;
  row.cancelRequested ??= false;
  row.ordered ??= false;
  row.deferred ??= false;
  return row;
}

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
