import type { Lock } from '../../storage/connection';
import { allOf, flag } from '../../storage/sql';
import { keyOf, kindOf, unindexedColumnOf } from '../../storage/tables';
import type { Write } from '../../storage/writes';
import { slices } from '../../support/batch-queue';
import { nudgeForNext } from './ordering';
import { MAX_TABLE_ROWS, tableOf, type Fragment } from './rows';
import { LOCK_OR_WAIT, WAIT_IN_CALLER, BINARY, LOCK_OR_SKIP } from './sql';
import { decode, encode, TYPES, type MssqlSql } from './syntax';

/**
 * A test that the session is under SNAPSHOT isolation. It needs no permission, since every login may see its own
 * session.
 */
const IS_UNDER_SNAPSHOT =
  'EXISTS (SELECT 1 FROM sys.dm_exec_sessions WHERE session_id = @@SPID AND transaction_isolation_level = 5)';

/**
 * Gives a statement that locks rows, and a FROM and WHERE for the rows that it has locked. The statement is an UPDATE
 * that changes nothing, because a read may lock only an entry of an index, which would not keep a claim away.
 */
export function lockSql(sql: MssqlSql, lock: Lock, waitHints: string): { statement: string; locked: string } {
  const { table, rows, where, ifLocked } = lock;
  const key = keyOf(table);
  const column = unindexedColumnOf(table);
  const won = `@${sql.newName()}`;
  const isAsked = (hints: string): string =>
    'limit' in rows
      ? `t.${key} IN (SELECT TOP (${rows.limit}) t.${key} FROM ${sql.schema}.[${table}] t WITH (${hints})
          WHERE ${allOf([where])} ORDER BY ${rows.orderBy})`
      : sql.among(`t.${key}`, kindOf(table, key), rows);
  // The condition is wrapped in a CASE, which no index can serve. So the server seeks by key, and locks no row that was
  // not asked for.
  const update = (hints: string): string => `UPDATE t SET ${column} = t.${column} OUTPUT inserted.${key} INTO ${won}
    FROM ${sql.schema}.[${table}] t WITH (${hints}, FORCESEEK) WHERE ${allOf([isAsked(hints), where && `${flag(where)} = 1`])};`;
  const hints = ifLocked === 'skip' ? LOCK_OR_SKIP : waitHints;
  // Without UPDLOCK, another writer could take the row's entry in the index of ids and wait for the row. The caller's
  // delete needs that entry, so the two would deadlock. Only `pending` has such an index apart from its rows.
  const needsEntry = table === 'pending' && hints === WAIT_IN_CALLER;
  const statement = `${ifLocked === 'waitBriefly' ? 'SET LOCK_TIMEOUT 1000;' : ''}
    DECLARE ${won} TABLE (id ${TYPES[kindOf(table, key)]} ${BINARY} PRIMARY KEY);
    ${needsEntry ? `IF ${IS_UNDER_SNAPSHOT} ${update(hints)} ELSE ${update(LOCK_OR_WAIT)}` : update(hints)}`;
  return { statement, locked: `FROM ${sql.lookup(table, 't')} WHERE t.${key} IN (SELECT id FROM ${won})` };
}

/**
 * The statements of one write: one for each 100 rows, or a single DELETE for any number of rows. `newSql` gives each
 * statement names of its own for its parameters.
 */
export function writeSql(newSql: () => MssqlSql, write: Write, waitHints: string): Fragment[] {
  const { action, table } = write;
  const key = write.by ?? keyOf(table);
  if (action === 'replace') {
    return (['delete', 'insert'] as const).flatMap((part) => writeSql(newSql, { ...write, action: part }, waitHints));
  }
  // Locked cancel requests are skipped, so that nothing waits for a request that a caller has yet to commit.
  const target = (sql: MssqlSql): string =>
    `${sql.schema}.[${table}] t WITH (${table === 'cancel_request' ? LOCK_OR_SKIP : waitHints}, FORCESEEK)`;
  if (action === 'delete') {
    const sql = newSql();
    const keys = write.rows.map((row) => row[key] as string);
    const isAsked = sql.among(`t.${key}`, kindOf(table, key), keys);
    return [
      {
        sql: `DELETE t FROM ${target(sql)} WHERE ${allOf([isAsked, write.where?.(sql)])};`,
        parameters: sql.parameters,
      },
    ];
  }
  const columns = Object.keys(write.rows[0]!);
  const each = <T>(read: (column: string) => T): Record<string, T> =>
    Object.fromEntries(columns.map((c) => [c, read(c)]));
  const types = each((column) => TYPES[kindOf(table, column)].replace(/char\(\d+\)/, `$& ${BINARY}`));
  const valueOf = (column: string): string => decode(kindOf(table, column), `r.[${column}]`);
  const insert = ({ schema }: MssqlSql, source: string): string =>
    table === 'nudge'
      ? nudgeForNext(schema, `SELECT stream, ordering_key FROM ${source}`)
      : `INSERT INTO ${schema}.[${table}] (${columns.map((column) => `[${column}]`).join(', ')})
         SELECT ${columns.map(valueOf).join(', ')} FROM ${source} r ORDER BY r.n;`;
  const update = (sql: MssqlSql, source: string): string =>
    `UPDATE t SET ${columns.flatMap((c) => (c === key ? [] : `[${c}] = ${valueOf(c)}`)).join(', ')}
     FROM ${source} r JOIN ${target(sql)} ON t.${key} = r.${key}${write.where ? ` WHERE ${write.where(sql)}` : ''};`;
  return slices(write.rows, MAX_TABLE_ROWS).map((slice) => {
    const sql = newSql();
    const name = sql.newName();
    const rows = tableOf(
      name,
      types,
      slice.map((row) => each((c) => encode(kindOf(table, c), row[c]!))),
    );
    const statement = action === 'insert' ? insert(sql, `@${name}`) : update(sql, `@${name}`);
    return { sql: `${rows.sql}\n${statement}`, parameters: { ...rows.parameters, ...sql.parameters } };
  });
}
