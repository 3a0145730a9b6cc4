import { readFileSync } from 'node:fs';
import path from 'node:path';
import { schemaSql } from 'typeorm-outbox';
import { SCHEMA_VERSION } from '../../lib/storage/schema-version';
import { batchesOf, declarativeFiles, declaredBatches, root, TEXT_MODULE, textModule } from './fixtures/schema-files';

const read = (...parts: string[]) => readFileSync(path.join(...parts), 'utf8');

/** Moves each column that a migration adds to the end of its table's columns. */
function withAddedColumns(batches: string[]): string[] {
  const ADDED = /^ALTER TABLE (\S+) ADD (.*);$/;
  const added = batches.map((batch) => ADDED.exec(batch)).filter((match) => match !== null);
  const addTo = (batch: string, [, table, column]: string[]) =>
    batch.startsWith(`CREATE TABLE ${table} `) ? batch.replace(/^(?= {2}CONSTRAINT )/m, `  ${column},\n`) : batch;
  return batches.filter((batch) => !ADDED.test(batch)).map((batch) => added.reduce(addTo, batch));
}

/** Gives each routine the last text that a script gave it, and takes off the tests that let a script run twice. */
function asFirstInstall(batches: string[]): string[] {
  const objects = new Map<string, string>();
  for (const batch of batches) {
    const text = batch
      .replace(/^IF .*EXEC \(N'\n([^]*)\n'\);$/, '$1')
      .replace(/^IF .*\n(?=ALTER TABLE|CREATE TABLE|CREATE INDEX)/, '')
      .replace(/^ALTER PROCEDURE/, 'CREATE PROCEDURE');
    const [, verb, name] = /^(CREATE|DROP) PROCEDURE (?:IF EXISTS )?(\S+\])/.exec(text) ?? [];
    if (verb === 'DROP') objects.delete(name!);
    else if (!text.includes('AS RETURN;')) objects.set(name ?? text, text);
  }
  return [...objects.values()];
}

test('the module holds the SQL files as they are; `npm run schema` writes it', () => {
  expect(read(root, TEXT_MODULE)).toBe(textModule());
});

describe.each(['postgres', 'mssql'] as const)('on %s', (database) => {
  test.each([1, 2])(
    'an upgrade from version %i neither alters nor indexes body or outcome, and limits its lock waits when applied by hand',
    (from) => {
      const sql = schemaSql({ database, from });
      expect(sql).not.toMatch(/(ALTER TABLE|INDEX [\w ]+ ON) \S+\.\[?(body|outcome)\b/);
      expect(sql).toMatch(/^SET lock_timeout\b/i);
    },
  );
});

describe("SQL Server's declarative project", () => {
  test('creates one object in each file, which is named after it', () => {
    for (const file of declarativeFiles()) {
      const created = [...read(file).matchAll(/^CREATE (?:SCHEMA|TABLE|VIEW|FUNCTION|PROCEDURE) \S*\[(\w+)\]/gm)];
      expect(created.map((match) => match[1])).toEqual([path.basename(file, '.sql')]);
    }
  });

  test('has the statements of the migrations, indexes and options included, and no rows', () => {
    const objectsOf = (batches: string[]) =>
      withAddedColumns(asFirstInstall(batches.map((batch) => batch.replace(/^ *--.*\n/gm, ''))))
        .filter((batch) => !/CREATE SCHEMA|SET ANSI_NULLS|DROP FUNCTION|\[schema_version\]/.test(batch))
        .sort();
    expect(objectsOf(declaredBatches())).toEqual(objectsOf(batchesOf(schemaSql({ database: 'mssql' }))));
    expect(declaredBatches().join('\n')).toContain(`[schema_version] AS SELECT ${SCHEMA_VERSION} AS version`);
    const outsideProcedures = declaredBatches().filter((batch) => !/^CREATE PROCEDURE/m.test(batch));
    expect(outsideProcedures.join('\n')).not.toMatch(/\bINSERT\b/);
  });

  test.each(['body', 'pending', 'outcome', 'attempt_error', 'cancel_request', 'event', 'idempotency_key'])(
    'never escalates locks on %s',
    (table) => {
      expect(declaredBatches()).toContain(`ALTER TABLE [outbox].[${table}] SET (LOCK_ESCALATION = DISABLE);`);
    },
  );
});
