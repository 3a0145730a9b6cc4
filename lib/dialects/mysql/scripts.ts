import { ConfigurationError } from '../../contracts/errors';
import { SchemaFiles } from '../schema-files';
import { SQL_MODE } from './session-settings';

/** MySQL's schema began at version 2, so a request for version 1 gets version 2. */
const FIRST_VERSION = 2;

/** The schema's name begins each object's name, which may have 64 characters. `_idempotency_key` takes 16 of them. */
const MAX_NAME = 48;

/** While an upgrade waits for a metadata lock, other sessions queue behind it. A second is MySQL's shortest limit. */
export const SHORT_LOCK_WAIT = 'lock_wait_timeout = 1';

/** Statements that are sent together: a single one, or all those that drop and create one procedure. */
export interface Step {
  readonly procedure: string | undefined;
  readonly statements: string[];
}

/** Returns the schema's name, or throws if it is too long for MySQL. */
export function checkName(schemaName: string): string {
  if (schemaName.length <= MAX_NAME) return schemaName;
  throw new ConfigurationError(
    `On MySQL and MariaDB, schema begins the name of each table, and may have ${MAX_NAME} characters at most.`,
  );
}

/** The steps that take a schema from version `from` to version `to`. */
export function stepsBetween(schemaName: string, from: number, to: number): Step[] {
  const scripts = new SchemaFiles('mysql', checkName(schemaName)).between(from, Math.max(to, FIRST_VERSION));
  const steps: Step[] = [];
  for (const statement of scripts.flatMap(({ sql }) => sql.split(/;;$/m).flatMap((text) => text.trim() || []))) {
    const procedure = /PROCEDURE (?:IF EXISTS )?`(.+?)`/.exec(statement)?.[1];
    if (procedure !== undefined && procedure === steps.at(-1)?.procedure) steps.at(-1)!.statements.push(statement);
    else steps.push({ procedure, statements: [statement] });
  }
  return steps;
}

/** The procedures that a schema has at a version, each with the step that defined it last. */
export function proceduresAt(schemaName: string, version: number): Map<string, Step> {
  const procedures = new Map<string, Step>();
  for (const step of stepsBetween(schemaName, 0, version)) {
    if (step.procedure === undefined) continue;
    const isOnlyDropped = !step.statements.some((statement) => /^CREATE /m.test(statement));
    if (isOnlyDropped) procedures.delete(step.procedure);
    else procedures.set(step.procedure, step);
  }
  return procedures;
}

/** The SQL that takes the named schema from one version to another, for the `mysql` client. */
export function mysqlSchemaSql(schemaName: string, from: number, to: number): string {
  const statements = stepsBetween(schemaName, from, to).flatMap((step) => step.statements);
  if (statements.length === 0) return '';
  const isUpgrade = from >= FIRST_VERSION;
  const all = [
    `SET @outbox_mode = @@sql_mode, sql_mode = ${SQL_MODE}`,
    ...(isUpgrade ? [`SET @outbox_lock_wait = @@lock_wait_timeout, ${SHORT_LOCK_WAIT}`] : []),
    ...statements,
    ...(isUpgrade ? ['SET lock_wait_timeout = @outbox_lock_wait'] : []),
    'SET sql_mode = @outbox_mode',
  ];
  return `DELIMITER ;;\n\n${all.map((statement) => `${statement};;\n\n`).join('')}DELIMITER ;\n`;
}
