import { SCHEMA_TEXT } from './schema-text';

/** One numbered script of the `schema` folder, with the schema's name written in. */
export interface Script {
  readonly version: number;
  readonly sql: string;
}

/** The text in each database's scripts that stands for the schema's name. */
const NAME = { postgres: '"outbox"', mssql: '[outbox]', mysql: '`outbox_' } as const;

/**
 * The scripts of one database, for one schema. They are read from a generated module and not from disk, so that they
 * are still there after an application has been bundled.
 */
export class SchemaFiles {
  constructor(
    private readonly database: keyof typeof NAME,
    private readonly schemaName: string,
  ) {}

  /** The scripts that take a database from version `from` to version `to`. A file's name starts with its version. */
  between(from: number, to: number): Script[] {
    return Object.keys(SCHEMA_TEXT[this.database])
      .filter((file) => parseInt(file, 10) > from && parseInt(file, 10) <= to)
      .map((file) => ({ version: parseInt(file, 10), sql: this.read(file) }));
  }

  /** The SQL of a first install. It begins by removing what an earlier install may have left behind. */
  install(to: number): string[] {
    return [this.read('leftovers.sql'), ...this.between(0, to).map(({ sql }) => sql)];
  }

  /**
   * The SQL of an install or an upgrade as one text, for someone who applies it by hand. An upgrade runs under traffic,
   * so it begins with `limit`, which limits its waits for locks, and ends with `reset`.
   */
  text(from: number, to: number, [limit, reset]: readonly [string, string]): string {
    const scripts = this.between(from, to).map(({ sql }) => sql);
    if (from > 0 && scripts.length > 0) return [limit, ...scripts, reset].join('\n');
    // An install of version 1 was released without the removal of leftovers. Its text must not change, since a migration
    // tool may hold its checksum.
    return (from === 0 && to > 1 ? this.install(to) : scripts).join('\n');
  }

  private read(file: string): string {
    const name = NAME[this.database];
    return SCHEMA_TEXT[this.database][file]!.replaceAll(name, name.replace('outbox', this.schemaName));
  }
}

/** The tables and views that scripts alter or index, and so must lock. */
export function lockedBy(scripts: readonly Script[]): string[] {
  const target = /^(?:ALTER TABLE|CREATE OR \w+ VIEW|CREATE (?:UNIQUE )?INDEX [\w ]+ ON) \S+?\.\[?(\w+)/gm;
  return [...new Set(scripts.flatMap(({ sql }) => Array.from(sql.matchAll(target), (match) => match[1]!)))];
}
