import type { ReadPurpose, Sql } from '../../storage/sql';
import type { Kind, Table, Value } from '../../storage/tables';
import type { Parameters } from './database';
import { asInstant, BINARY, instant, millis, plus, same, READ_OR_SKIP } from './sql';

/** The type in which each kind of value is sent. */
export const TYPES: Record<Kind, string> = {
  id: 'char(36)',
  name: 'nvarchar(255)',
  text: 'nvarchar(max)',
  json: 'nvarchar(max)',
  integer: 'bigint',
  flag: 'bit',
  instant: 'nvarchar(30)',
  fromNow: 'bigint',
};

export function encode(kind: Kind, value: Value): Value {
  return kind === 'instant' && value !== null ? instant(value as number) : value;
}

/** Turns a value as it was sent into one for its column. */
export function decode(kind: Kind, sent: string): string {
  return kind === 'fromNow' ? plus('@now', sent) : kind === 'instant' ? asInstant(sent) : sent;
}

/**
 * SQL Server's syntax. A batch with these statements must declare `@now`. Every read has an isolation hint, since it
 * may run in a caller's transaction at any isolation level.
 */
export class MssqlSql implements Sql {
  readonly parameters: Parameters = {};
  readonly now = '@now';
  readonly isReadOnly = `CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128)) = N'READ_ONLY'`;
  readonly millis = millis;
  readonly wholeMillis = millis;
  readonly plus = plus;
  private names = 0;

  constructor(
    readonly schema: string,
    /** Whether read-committed snapshot is on. A read then waits for no row, and so need skip none. */
    private readonly hasSnapshots: boolean,
    /** Keeps this statement's parameters and variables apart from those of the other statements in its batch. */
    private readonly prefix: string,
    /**
     * A caller may be under SERIALIZABLE or SNAPSHOT, where the server refuses READPAST. So a background read in a
     * caller's transaction waits for a locked row.
     */
    private readonly isInCaller = false,
  ) {}

  newName(): string {
    return `${this.prefix}_${this.names++}`;
  }

  hasVersion(version: number): string {
    return `(SELECT max(v.version) FROM ${this.scan('schema_version', 'v')}) >= ${version}`;
  }

  scan(table: Table, alias: string, purpose?: ReadPurpose, hint = ''): string {
    const isCommitted = purpose === undefined || this.hasSnapshots || (purpose === 'background' && this.isInCaller);
    const isolation = isCommitted ? 'READCOMMITTED' : purpose === 'candidates' ? 'READUNCOMMITTED' : READ_OR_SKIP;
    return `${this.schema}.[${table}] ${alias} WITH (${isolation}${hint})`;
  }

  /** Forces a seek. The server would scan a small table, and a scan meets the locks of every open transaction. */
  lookup(table: Table, alias: string, purpose?: ReadPurpose): string {
    return this.scan(table, alias, purpose, ', FORCESEEK');
  }

  value(kind: Kind, value: Value): string {
    return decode(kind, cast(kind, this.parameter(encode(kind, value))));
  }

  equals(column: string, text: string): string {
    return same(column, `${this.parameter(text)} ${BINARY}`);
  }

  among(column: string, kind: Kind, values: readonly string[]): string {
    return `${column} IN (${this.list(kind, values)})`;
  }

  forEach(kind: Kind, values: readonly Value[], query: (value: string) => string): string {
    const list = this.newName();
    return `SELECT found.* FROM (${this.list(kind, values)}) ${list} CROSS APPLY (${query(`${list}.item`)}) found`;
  }

  first(count: number, skipped = 0): string {
    return `OFFSET ${skipped} ROWS FETCH NEXT ${count} ROWS ONLY`;
  }

  json(column: string): string {
    return column;
  }

  rank(alias: string): string {
    return `${alias}.priority`;
  }

  lower(column: string): string {
    return `lower(${column})`;
  }

  exactly(column: string): string {
    return `${column} ${BINARY}, DATALENGTH(${column})`;
  }

  /**
   * Without snapshots, a message that is moving between `pending` and `outcome` can be seen in neither, so `body` is
   * tested too.
   */
  mayBePending(id: string): string {
    const isIn = (table: Table): string =>
      `EXISTS (SELECT 1 FROM ${this.lookup(table, 'u', 'candidates')} WHERE u.id = ${id})`;
    return this.hasSnapshots ? isIn('pending') : `(${isIn('pending')} OR ${isIn('body')})`;
  }

  private parameter(value: Value): string {
    const name = this.newName();
    this.parameters[name] = value;
    return `@${name}`;
  }

  /** Passes any number of values in one parameter, so that the statement's text and its cached plan stay the same. */
  private list(kind: Kind, values: readonly Value[]): string {
    const lines = this.parameter(values.join('\n'));
    return `SELECT ${cast(kind, 'value')} AS item FROM STRING_SPLIT(${lines}, NCHAR(10)) WHERE value <> N''`;
  }
}

/**
 * Casts a parameter to its column's type. Without the cast, the server would convert the column instead, and could not
 * seek.
 */
function cast(kind: Kind, sent: string): string {
  return `CAST(${sent} AS ${TYPES[kind]})${TYPES[kind].includes('char') ? ` ${BINARY}` : ''}`;
}
