import { ConfigurationError } from '../../contracts/errors';
import { SchemaFiles } from '../schema-files';
import { SQL_MODE } from './own-pool';

/** The schema has begun at this version here, so to ask for an earlier one gives this. */
const FIRST_VERSION = 2;

/** With `_idempotency_key` after it, that is the 64 characters which a name may have. */
const MAX_NAME = 48;

/** Others queue behind a metadata lock that an upgrade waits for. MySQL has no shorter limit than this. */
export const SHORT_LOCK_WAIT = 'lock_wait_timeout = 1';

/** One statement of a script, or all those that define one procedure. */
export interface Step {
  readonly procedure: string | undefined;
  readonly statements: string[];
}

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
  const steps = stepsBetween(schemaName, 0, version);
  return new Map(steps.flatMap((step) => (step.procedure === undefined ? [] : [[step.procedure, step]])));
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
