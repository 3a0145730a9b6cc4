import { ConfigurationError, SchemaError } from '../../contracts/errors';
import type { SchemaStore } from '../../storage/dialect';
import { SCHEMA_VERSION } from '../../storage/schema-version';
import { allTables, clearedTables } from '../../storage/tables';
import { raiseCounter } from './counter';
import type { Database } from './database';
import { DENIED, hasErrno } from './errors';
import { getLock } from './locks';
import { applySteps } from './migration';
import { OwnPool } from './own-pool';
import { proceduresAt, stepsBetween, type Step } from './scripts';
import { integer, list, millis, plus } from './sql';
import type { StatementSender } from './statement-sender';

/** Each of our tables and procedures has this comment, which tells it from an application's object of the same name. */
const MARK = 'typeorm-outbox';

const LOWEST = { MySQL: '8.0.17', MariaDB: '10.6.0' };

/** How long a migration that has frozen can keep other migrations waiting. */
const HOLD_MS = 60_000;

/** Throws if the server is too old. `version` is the result of VERSION(). */
export function assertSupported(version: string): void {
  const server = version.includes('MariaDB') ? 'MariaDB' : 'MySQL';
  const number = /\d+\.\d+\.\d+/.exec(version.replace(/^5\.5\.5-/, ''))?.[0] ?? '0';
  if (number.localeCompare(LOWEST[server], 'en', { numeric: true }) >= 0) return;
  throw new ConfigurationError(
    `typeorm-outbox needs ${server} ${LOWEST[server]} or later, and this server is version ${version}.`,
  );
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

  /**
   * Migrates on a connection of its own, because DDL would commit a caller's transaction. A migration that is cut off
   * can be run again.
   */
  async migrate(to: number): Promise<void> {
    const { db } = this;
    const pool = new OwnPool(db.dataSource, 2, HOLD_MS);
    try {
      await db.lend(pool, async (sender) => {
        const findSteps = (): Promise<Step[]> => this.stepsTo(to, (statements) => sender.send(statements));
        if ((await findSteps()).length === 0) return;
        await this.lockMigrations(sender);
        const steps = await findSteps();
        await this.refuseNameClashes(sender, steps);
        await applySteps(db.schemaName, steps, sender, (statements) => db.read(statements, pool));
      });
      await raiseCounter(db, pool);
    } finally {
      // Closing the pool ends the session, which releases the migration's lock.
      pool.close();
    }
  }

  async verify(): Promise<void> {
    const { db } = this;
    const [missing] = await this.missingProcedures(await this.version(), (statements) => db.read(statements));
    if (missing) {
      throw new SchemaError(
        `The schema '${db.schemaName}' lacks the procedure ${missing.procedure}, as after the restore of a dump that was ` +
          'made without --routines. Run messaging.migrate(), or the command typeorm-outbox migrate, to put it back.',
      );
    }
    await raiseCounter(db, db.pool);
  }

  async setClock(at?: number): Promise<void> {
    const { db } = this;
    const real = 'UTC_TIMESTAMP(6)';
    const { now } = (await db.read([`SELECT ${millis(real)} AS now`]))[0]!.rows[0] as { now: number };
    const clock = at === undefined ? real : plus(real, integer(Math.ceil(at - now)));
    await db.read([`CREATE OR REPLACE SQL SECURITY INVOKER VIEW ${db.sql.name('clock')} AS SELECT ${clock} AS now`]);
  }

  clear(): Promise<void> {
    return this.db.transaction((transaction) =>
      transaction.write([...clearedTables(), 'waiting_key'].map((table) => `DELETE FROM ${this.db.sql.name(table)}`)),
    );
  }

  /** Checks the server and the tables' engine, and gives the version. */
  private async read(send: StatementSender['send']): Promise<number> {
    const { sql, schemaName } = this.db;
    const names = [...allTables(), 'waiting_key'].map((table) => `${schemaName}_${table}`);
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
    const versionTable = `${schemaName}_schema_version`.toLowerCase();
    if (!ours.some((table) => table.name.toLowerCase() === versionTable)) return 0;
    const [versions] = await send([`SELECT COALESCE(MAX(version), 0) AS version FROM ${sql.name('schema_version')}`]);
    return (versions!.rows[0] as { version: number }).version;
  }

  private async lockMigrations(sender: StatementSender): Promise<void> {
    const take = `SELECT ${getLock(10, this.db.schemaName)} AS isOurs`;
    while (((await sender.send([take]))[0]!.rows[0] as { isOurs: number }).isOurs !== 1);
  }

  private async stepsTo(to: number, send: StatementSender['send']): Promise<Step[]> {
    const version = await this.read(send);
    return [...(await this.missingProcedures(version, send)), ...stepsBetween(this.db.schemaName, version, to)];
  }

  /**
   * The steps that restore the procedures that a dump has left out. A schema that is newer than this code is left
   * alone, since this code cannot know its procedures.
   */
  private async missingProcedures(version: number, send: StatementSender['send']): Promise<Step[]> {
    if (version === 0 || version > SCHEMA_VERSION) return [];
    const missing = proceduresAt(this.db.schemaName, version);
    const [found] = await send([routinesSql([...missing.keys()])]);
    const present = new Set((found!.rows as Found[]).map(({ name }) => name.toLowerCase()));
    for (const name of missing.keys()) if (present.has(name.toLowerCase())) missing.delete(name);
    const [first] = missing.keys();
    if (first === undefined) return [];
    // The catalog also hides a procedure that this user may not call, so a call has to tell hidden from missing. Every
    // procedure takes arguments, so a call with none runs nothing.
    const refusal = await send([`CALL \`${first}\`()`]).catch((error: unknown) => error);
    return hasErrno(refusal, DENIED) ? [] : [...missing.values()];
  }

  /**
   * Throws if the application has a table, view or procedure under one of our names, such as `outbox_event`. The
   * migration would otherwise adopt or replace it.
   */
  private async refuseNameClashes(sender: StatementSender, steps: readonly Step[]): Promise<void> {
    const tables = steps.flatMap(
      ({ statements }) => /^CREATE [A-Z ]*(?:TABLE|VIEW)[A-Z ]* `(.+?)`/m.exec(statements[0]!)?.[1] ?? [],
    );
    const procedures = steps.flatMap(({ procedure }) => procedure ?? []);
    const [found, routines] = await sender.send([tablesSql(tables), routinesSql(procedures)]);
    const all = [...found!.rows, ...routines!.rows] as Found[];
    // A view can have no comment. Our views are created after our tables, so a view counts as ours if our tables exist.
    const hasTables = (found!.rows as Found[]).some(({ comment }) => comment.includes(MARK));
    const clash = all.find(({ comment, engine }) => !comment.includes(MARK) && !(engine === null && hasTables));
    if (!clash) return;
    throw new SchemaError(
      `The database has a ${clash.name} that is not of typeorm-outbox, which needs that name. ` +
        'Give the option schema another value, which begins the names of its tables.',
    );
  }
}

function tablesSql(names: readonly string[]): string {
  return `SELECT table_name AS name, engine AS engine, table_comment AS comment FROM information_schema.tables
    WHERE table_schema = DATABASE() AND ${isAmong('table_name', names)}`;
}

function routinesSql(names: readonly string[]): string {
  return `SELECT routine_name AS name, routine_comment AS comment FROM information_schema.routines
    WHERE routine_schema = DATABASE() AND routine_type = 'PROCEDURE' AND ${isAmong('routine_name', names)}`;
}

function isAmong(column: string, names: readonly string[]): string {
  return names.length > 0 ? `${column} IN ${list(names)}` : '1 = 0';
}
