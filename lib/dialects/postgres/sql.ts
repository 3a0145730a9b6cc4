import type { Sql } from '../../storage/sql';
import type { Kind, Table, Value } from '../../storage/tables';
import { uuidArray } from './arrays';
import { instant, millis } from './instants';

/** The type in which each kind of value is sent. */
export const TYPES: Record<Kind, string> = {
  id: 'uuid',
  name: 'text',
  text: 'text',
  json: 'text',
  integer: 'bigint',
  flag: 'boolean',
  instant: 'timestamptz',
  fromNow: 'float8',
};

export function encode(kind: Kind, value: Value): Value {
  return kind === 'instant' && value !== null ? instant(value as number) : value;
}

export class PostgresSql implements Sql {
  readonly parameters: unknown[] = [];
  readonly isReadOnly = `current_setting('transaction_read_only') = 'on'`;
  readonly millis = millis;
  /** The same as `scan`, since every read sees a snapshot and waits for no row. */
  readonly lookup = this.scan;
  private lists = 0;

  /** `now` is a subquery by default, so that the clock is read once and can bound a range of an index. */
  constructor(
    readonly schema: string,
    readonly now = `(SELECT ${schema}.now())`,
  ) {}

  parameter(value: unknown, type: string): string {
    return `$${this.parameters.push(value)}::${type}`;
  }

  /** Turns a value as it was sent into one for its column. */
  decode(kind: Kind, sent: string): string {
    return kind === 'fromNow' ? this.plus(this.now, sent) : kind === 'json' ? `${sent}::json` : sent;
  }

  /**
   * Looks for the function that each version creates as its marker. Any role can see that in the catalog, even a role
   * that may read none of our tables.
   */
  hasVersion(version: number): string {
    return `to_regproc('${this.schema}.version_${version}') IS NOT NULL`;
  }

  scan(table: Table, alias: string): string {
    return `${this.schema}.${table} ${alias}`;
  }

  value(kind: Kind, value: Value): string {
    return this.decode(kind, this.parameter(encode(kind, value), TYPES[kind]));
  }

  equals(column: string, text: string): string {
    return `${column} = ${this.value('text', text)}`;
  }

  among(column: string, kind: Kind, values: readonly string[]): string {
    return `${column} = ANY (${this.parameter(kind === 'id' ? uuidArray(values) : values, `${TYPES[kind]}[]`)})`;
  }

  forEach(kind: Kind, values: readonly Value[], query: (value: string) => string): string {
    const list = `list${this.lists++}`;
    return `SELECT found.* FROM unnest(${this.parameter(values, `${TYPES[kind]}[]`)}) ${list}(value),
      LATERAL (${query(`${list}.value`)}) found`;
  }

  first(count: number, skipped = 0): string {
    return `LIMIT ${count} OFFSET ${skipped}`;
  }

  wholeMillis(timestamp: string): string {
    return millis(`date_trunc('milliseconds', ${timestamp}, 'UTC')`);
  }

  plus(timestamp: string, milliseconds: string): string {
    return `(${timestamp} + (${milliseconds}) * interval '1 millisecond')`;
  }

  json(column: string): string {
    return `${column}::text`;
  }

  rank(alias: string): string {
    return `${alias}.priority`;
  }

  lower(column: string): string {
    return `lower(${column})`;
  }

  exactly(column: string): string {
    return column;
  }

  /** This is a scalar subquery, because the planner may answer an EXISTS by hashing the whole table. */
  mayBePending(id: string): string {
    return `((SELECT p.id FROM ${this.schema}.pending p WHERE p.id = ${id}) IS NOT NULL)`;
  }
}
