import { ConfigurationError, SchemaError } from '../../contracts/errors';
import type { SchemaStore } from '../../storage/schema-version';
import { SchemaFiles } from '../schema-files';
import { DATA_TABLES } from '../tables';
import type { Link } from './channel';
import type { Database } from './database';
import { getLock } from './locks';
import { OwnPool, SQL_MODE } from './own-pool';
import { integer, list, millis, plus } from './sql';

/** The schema has begun at this version here, so to ask for an earlier one gives this. */
const FIRST_VERSION = 2;

/** With `_idempotency_key` after it, that is the 64 characters which a name may have. */
const MAX_NAME = 48;

/** Each table and procedure has this comment, which tells it from one of the application's with the same name. */
const MARK = 'typeorm-outbox';

const LOWEST = { MySQL: '8.0.17', MariaDB: '10.6.0' };

/** How long a migration that has frozen keeps others from their turn. */
const HOLD_MS = 60_000;

const TABLES = [...DATA_TABLES, 'waiting_key'];

export function checkName(schemaName: string): string {
  if (schemaName.length <= MAX_NAME) return schemaName;
  throw new ConfigurationError(
    `On MySQL and MariaDB, schema begins the name of each table, and may have ${MAX_NAME} characters at most.`,
  );
}

/** Takes the server's VERSION(). */
export function assertSupported(version: string): void {
  const server = version.includes('MariaDB') ? 'MariaDB' : 'MySQL';
  const number = /\d+\.\d+\.\d+/.exec(version.replace(/^5\.5\.5-/, ''))?.[0] ?? '0';
  if (number.localeCompare(LOWEST[server], 'en', { numeric: true }) >= 0) return;
  throw new ConfigurationError(
    `typeorm-outbox needs ${server} ${LOWEST[server]} or later, and this server is version ${version}.`,
  );
}

function statementsOf(schemaName: string, from: number, to: number): string[] {
  const scripts = new SchemaFiles('mysql', checkName(schemaName)).between(from, Math.max(to, FIRST_VERSION));
  return scripts.flatMap(({ sql }) => sql.split(/;;$/m).flatMap((statement) => statement.trim() || []));
}

/** The SQL that takes the named schema from one version to another, for the `mysql` client. */
export function mysqlSchemaSql(schemaName: string, from: number, to: number): string {
  const statements = statementsOf(schemaName, from, to);
  if (statements.length === 0) return '';
  const all = [`SET @outbox_mode = @@sql_mode, sql_mode = ${SQL_MODE}`, ...statements, 'SET sql_mode = @outbox_mode'];
  return `DELIMITER ;;\n\n${all.map((statement) => `${statement};;\n\n`).join('')}DELIMITER ;\n`;
}

interface Found {
  readonly name: string;
  readonly engine: string | null;
  readonly comment: string;
}

export class MysqlSchema implements SchemaStore {
  constructor(private readonly db: Database) {}

  async version(): Promise<number> {
    return this.read((statements) => this.db.read(statements));
  }

  /** DDL would commit a runner's transaction, so this has a connection of its own. One that is cut off can be run again. */
  async migrate(to: number): Promise<void> {
    const { db } = this;
    const pool = new OwnPool(db.dataSource, 1, HOLD_MS);
    try {
      await db.lend(pool, async (link) => {
        const version = (): Promise<number> => this.read((statements) => link.send(statements));
        if ((await version()) >= to) return;
        await this.takeTurn(link);
        const statements = statementsOf(db.schemaName, await version(), to);
        if (statements.length > 0) await this.refuseNamesakes(link, statements);
        for (const statement of statements) await link.send([statement]);
      });
    } finally {
      // The turn ends with the session.
      pool.close();
    }
  }

  async verify(): Promise<void> {}

  async setClock(at?: number): Promise<void> {
    const { db } = this;
    const real = 'UTC_TIMESTAMP(6)';
    const { now } = (await db.read([`SELECT ${millis(real)} AS now`]))[0]!.rows[0] as { now: number };
    const clock = at === undefined ? real : plus(real, integer(Math.ceil(at - now)));
    await db.read([`CREATE OR REPLACE SQL SECURITY INVOKER VIEW ${db.sql.name('clock')} AS SELECT ${clock} AS now`]);
  }

  clear(): Promise<void> {
    return this.db.transaction((transaction) =>
      transaction.write(TABLES.map((table) => `DELETE FROM ${this.db.sql.name(table)}`)),
    );
  }

  /** Checks the server and the tables' engine, and gives the version. */
  private async read(send: Link['send']): Promise<number> {
    const { sql, schemaName } = this.db;
    const names = [...TABLES, 'subscription', 'schema_version'].map((table) => `${schemaName}_${table}`);
    const [server, tables] = await send(['SELECT VERSION() AS version, DATABASE() AS name', tablesSql(names)]);
    const { version, name } = server!.rows[0] as { version: string; name: string | null };
    assertSupported(version);
    if (name === null) throw new ConfigurationError('The DataSource names no database. Set its option database.');
    const ours = (tables!.rows as Found[]).filter((table) => table.comment.includes(MARK));
    const unfit = ours.find(({ engine }) => engine !== 'InnoDB');
    if (unfit) {
      throw new ConfigurationError(
        `The table ${unfit.name} uses the engine ${unfit.engine}, and typeorm-outbox needs the transactions of InnoDB. ` +
          `Run ALTER TABLE \`${unfit.name}\` ENGINE = InnoDB.`,
      );
    }
    if (!ours.some((table) => table.name.toLowerCase() === names.at(-1)!.toLowerCase())) return 0;
    const [versions] = await send([`SELECT COALESCE(MAX(version), 0) AS version FROM ${sql.name('schema_version')}`]);
    return (versions!.rows[0] as { version: number }).version;
  }

  private async takeTurn(link: Link): Promise<void> {
    const take = `SELECT ${getLock(10, this.db.schemaName)} AS isOurs`;
    while (((await link.send([take]))[0]!.rows[0] as { isOurs: number }).isOurs !== 1);
  }

  /** The statements would adopt or replace what the application has under one of our names, such as an `outbox_event`. */
  private async refuseNamesakes(link: Link, statements: readonly string[]): Promise<void> {
    const namesOf = (kind: string): string[] =>
      statements.flatMap(
        (statement) => new RegExp(`^CREATE [A-Z ]*${kind}[A-Z ]* \`(.+?)\``, 'm').exec(statement)?.[1] ?? [],
      );
    const [tables, views, procedures] = [namesOf('TABLE'), namesOf('VIEW'), namesOf('PROCEDURE')];
    const [found, routines] = await link.send([
      tablesSql([...tables, ...views]),
      `SELECT routine_name AS name, routine_comment AS comment FROM information_schema.routines
       WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE' AND routine_name IN ${list(procedures)}`,
    ]);
    const all = [...found!.rows, ...routines!.rows] as Found[];
    // A view has no comment. Ours are created after the tables.
    const hasTables = (found!.rows as Found[]).some(({ comment }) => comment.includes(MARK));
    const namesake = all.find(({ comment, engine }) => !comment.includes(MARK) && !(engine === null && hasTables));
    if (!namesake) return;
    throw new SchemaError(
      `The database has a ${namesake.name} that is not of typeorm-outbox, which needs that name. ` +
        'Give the option schema another value, which begins the names of its tables.',
    );
  }
}

function tablesSql(names: readonly string[]): string {
  return `SELECT table_name AS name, engine AS engine, table_comment AS comment FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_name IN ${list(names)}`;
}
