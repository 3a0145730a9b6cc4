import { allOf } from '../../storage/sql';
import { keyOf, kindOf, type Kind } from '../../storage/tables';
import type { Row, Write } from '../../storage/writes';
import { encode, TYPES, type PostgresSql } from './sql';

/** One INSERT, UPDATE or DELETE, whatever the number of rows. */
export function writeSql(sql: PostgresSql, { action, table, rows, by, where }: Write): string {
  const key = by ?? keyOf(table);
  const keys = rows.map((row) => row[key] as string);
  const isAsked = (): string => sql.among(`t.${key}`, kindOf(table, key), keys);
  if (action === 'delete') return `DELETE FROM ${sql.schema}.${table} t WHERE ${allOf([isAsked(), where?.(sql)])}`;

  const columns = Object.keys(rows[0]!).filter((column) => action !== 'update' || column !== key);
  const kinds = columns.map((column): [string, Kind] => [column, kindOf(table, column)]);
  const record = `r(${kinds.map(([column, kind]) => `${column} ${TYPES[kind]}`).join(', ')})`;
  const values = kinds.map(([column, kind]) => sql.decode(kind, `r.${column}`));
  const encoded = (row: Row): Row =>
    Object.fromEntries(kinds.map(([column, kind]) => [column, encode(kind, row[column]!)]));

  if (action === 'update') {
    // Each row looks up its own values in a JSON object. A join with the values would scan the table whenever the
    // statistics say that the table is empty.
    const byKey = JSON.stringify(Object.fromEntries(rows.map((row, n) => [keys[n], encoded(row)])));
    return `UPDATE ${sql.schema}.${table} t SET (${columns.join(', ')}) = (
        SELECT ${values.join(', ')} FROM jsonb_to_record(${sql.parameter(byKey, 'jsonb')} -> t.${key}::text) ${record})
      WHERE ${allOf([isAsked(), where?.(sql)])}`;
  }
  if (table === 'pending') {
    columns.push('position');
    values.push(`CASE WHEN r.ordering_key IS NOT NULL THEN nextval('${sql.schema}.position') END`);
  }
  const insert = `INSERT INTO ${sql.schema}.${table} (${columns.join(', ')}) SELECT ${values.join(', ')}
    FROM json_to_recordset(${sql.parameter(JSON.stringify(rows.map(encoded)), 'json')}) ${record}`;
  if (action === 'insert') return insert;
  const assignments = columns.flatMap((column) => (column === key ? [] : `${column} = excluded.${column}`));
  return `${insert} ON CONFLICT (${key}) DO UPDATE SET ${assignments.join(', ')}`;
}
