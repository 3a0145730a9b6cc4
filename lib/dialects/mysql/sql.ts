import type { Sql } from '../../storage/sql';
import { unindexedColumnOf, type Kind, type Table, type Value } from '../../storage/tables';

// Values are written into the statement, in forms that mean the same under every character set and sql_mode.

/**
 * `StatementSender` sets this variable before any statements that name it, so that they all see one reading of the
 * clock.
 */
export const NOW_VARIABLE = '@outbox_now';
export const NOW = `CAST(${NOW_VARIABLE} AS datetime(6))`;

/** Matches text of printable ASCII with no backslash, whose meaning would depend on sql_mode. */
const PLAIN = /^[ -[\]-~]+$/;
const SHORT_BYTES = 1024;

/** A literal for a text. Any text that is not plain ASCII is written as its UTF-8 bytes. */
export function text(value: string | null | undefined): string {
  if (value === null || value === undefined) return 'NULL';
  if (PLAIN.test(value)) return `'${value.replaceAll("'", "''")}'`;
  const bytes = Buffer.from(value);
  return bytes.length > SHORT_BYTES ? `FROM_BASE64('${bytes.toString('base64')}')` : `X'${bytes.toString('hex')}'`;
}

export function list(values: readonly string[]): string {
  return `(${values.map(text).join(', ')})`;
}

export function integer(value: number | null | undefined): string {
  if (value === null || value === undefined) return 'NULL';
  return value < 0 ? `(${BigInt(Math.round(value))})` : `${BigInt(Math.round(value))}`;
}

export function instant(value: number | string | null): string {
  return value === null ? 'NULL' : `TIMESTAMP'${new Date(value).toISOString().slice(0, -1).replace('T', ' ')}'`;
}

export function plus(timestamp: string, milliseconds: string): string {
  return `(${timestamp} + INTERVAL (${milliseconds}) * 1000 MICROSECOND)`;
}

export function millis(timestamp: string): string {
  return `(TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', ${timestamp}) DIV 1000)`;
}

export function literal(kind: Kind, value: Value): string {
  if (value === null) return 'NULL';
  if (kind === 'flag') return value ? '1' : '0';
  if (kind === 'integer') return integer(value as number);
  if (kind === 'instant') return instant(value as number);
  if (kind === 'fromNow') return value === 0 ? NOW : plus(NOW, integer(value as number));
  // An id is marked as ASCII. In a UNION with a column of ids, the server would refuse to convert a literal of the
  // connection's character set.
  if (kind === 'id' && PLAIN.test(value as string)) return `_ascii${text(value as string)}`;
  return text(value as string);
}

/**
 * Translates a shared statement for MySQL. Shared statements are standard SQL, in which double quotes make a name and a
 * float has double precision.
 */
export function fromStandard(sql: string): string {
  return sql.replace(/'[^']*'|"(\w+)"| AS (float|int)\)/g, (all, name?: string, type?: string) =>
    name ? `\`${name}\`` : type ? ` AS ${type === 'int' ? 'SIGNED' : 'DOUBLE'})` : all,
  );
}

type OwnTable = Table | 'waiting_key';

/**
 * MySQL's syntax. Values become literals and no parameters are gathered, so one instance serves all statements of a
 * schema.
 */
export class MysqlSql implements Sql {
  readonly now = NOW;
  /** read_only is a number on some servers, and a word on others. An Aurora reader sets innodb_read_only alone. */
  readonly isReadOnly = `(CONCAT(@@global.read_only) NOT IN ('0', 'OFF') OR @@global.innodb_read_only)`;
  readonly value = literal;
  readonly millis = millis;
  readonly wholeMillis = millis;
  readonly plus = plus;

  constructor(readonly schemaName: string) {}

  /**
   * The quoted name of a table, view or procedure. These live in the application's database, with the schema's name as
   * a prefix.
   */
  name(name: string): string {
    return `\`${this.schemaName}_${name}\``;
  }

  /**
   * A table, as `t`, in which rows are to be locked by their primary key. The index is forced because the server
   * prefers to scan a small table, and a scan would lock or wait for other rows.
   */
  byKey(table: OwnTable): string {
    return `${this.name(table)} t FORCE INDEX (PRIMARY)`;
  }

  /**
   * A test to add to every statement that locks rows of `t`. The test is always true, but it reads a column outside the
   * key. Without such a column, the server may scan the very index that it is forced to use, and lock or wait for every
   * row in it.
   */
  forceSeek(table: OwnTable): string {
    const column = table === 'waiting_key' ? 'message_id' : unindexedColumnOf(table);
    return `t.\`${column}\` <=> t.\`${column}\``;
  }

  scan(table: Table, alias: string): string {
    return `${this.name(table)} ${alias}`;
  }

  /** The same as `scan`, since every read sees a snapshot and waits for no row. */
  lookup(table: Table, alias: string): string {
    return this.scan(table, alias);
  }

  hasVersion(version: number): string {
    return `(SELECT max(v.version) FROM ${this.scan('schema_version', 'v')}) >= ${version}`;
  }

  equals(column: string, value: string): string {
    return `${column} = ${text(value)}`;
  }

  among(column: string, _: Kind, values: readonly string[]): string {
    return values.length > 0 ? `${column} IN ${list(values)}` : '1 = 0';
  }

  /** This is a UNION of one query for each value, because MariaDB has no LATERAL. */
  forEach(kind: Kind, values: readonly Value[], query: (value: string) => string): string {
    if (values.length === 0) return `SELECT found.* FROM (${query('NULL')}) found WHERE 1 = 0`;
    const queries = values.map((value) => query(literal(kind, value)));
    return `SELECT found.* FROM (${unionOf(queries)}) found`;
  }

  first(count: number, skipped = 0): string {
    return `LIMIT ${count} OFFSET ${skipped}`;
  }

  json(column: string): string {
    return column;
  }

  /** Groups by a hash, because the server compares only the first `max_sort_length` bytes of a text. */
  exactly(column: string): string {
    return `SHA2(${column}, 256)`;
  }

  rank(alias: string): string {
    return `${alias}.urgency`;
  }

  lower(column: string): string {
    return `CAST(LOWER(CONVERT(${column} USING utf8mb4)) AS BINARY)`;
  }

  mayBePending(id: string): string {
    return `((SELECT u.id FROM ${this.scan('pending', 'u')} WHERE u.id = ${id}) IS NOT NULL)`;
  }
}

/** Joins queries with UNION ALL. Each query may have its own ORDER BY and LIMIT. */
export function unionOf(queries: readonly string[]): string {
  return queries.length === 1 ? queries[0]! : queries.map((query) => `(${query})`).join('\nUNION ALL ');
}
