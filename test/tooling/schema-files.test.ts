import path from 'node:path';
import { schemaSql } from 'typeorm-outbox';
import { SCHEMA_VERSION } from '../../lib/storage/schema-version';
import { declaredBatches, generatedFiles, scriptFiles, SYNTAXES, toScripts } from './fixtures/schema-files';
import { batchesOf, DECLARATIVE } from './fixtures/schema/mssql';
import { TABLES_FILE } from './fixtures/schema/postgres';
import {
  codeOf,
  currentRoutines,
  NOTICE,
  planUpgrade,
  readFiles,
  routinesAfter,
  type Routine,
} from './fixtures/schema/routines';

const codesOf = (routines: Iterable<Routine>) =>
  Object.fromEntries(Array.from(routines, ({ name, sql }) => [name, codeOf(sql)]));

test('the generated files are up to date, and no others are marked as generated; `npm run schema` writes them', () => {
  const generated = generatedFiles();
  const checkedIn = readFiles('{schema/**/*.sql,lib/dialects/schema-text.ts}');
  const marked = Object.keys(checkedIn).filter((file) => checkedIn[file]!.includes(NOTICE));
  expect(marked).toEqual([...Object.keys(generated), TABLES_FILE].sort());
  expect(Object.keys(generated).filter((file) => checkedIn[file] !== generated[file])).toEqual([]);
});

describe.each(SYNTAXES)('the routines of $database', (syntax) => {
  const scripts = toScripts(scriptFiles(syntax));
  const installed = routinesAfter(syntax, scripts);
  // PostgreSQL's marker of the version belongs to the version's last script.
  installed.delete(`version_${SCHEMA_VERSION}`);

  /** The upgrade from today's schema, if the source file of one routine were edited. */
  function upgradeAfter(name: string, edit: (text: string) => string | undefined) {
    const files = readFiles(syntax.sources);
    const file = Object.keys(files).find((file) => path.basename(file) === `${name}.sql`)!;
    const edited = edit(files[file]!);
    expect(edited).not.toBe(files[file]);
    if (edited === undefined) delete files[file];
    else files[file] = edited;
    const current = currentRoutines(syntax, files);
    return { current, upgrade: planUpgrade(syntax, installed, current) };
  }

  test('have the code of their source files once the scripts have run', () => {
    expect(codesOf(installed.values())).toEqual(codesOf(currentRoutines(syntax)));
  });

  test('are not replaced for a change of comments or layout', () => {
    const { upgrade } = upgradeAfter('deliver', (text) => text.replace('\nBEGIN\n', "\nBEGIN -- It's new.\n\n  "));
    expect(upgrade).toEqual({ created: [], replaced: [], dropped: [] });
  });

  test.each([
    ['deliver', 'replaced', (text: string) => text.replace('"eventId"', '"event Id"')],
    ['message', 'replaced', (text: string) => text.replace("'InProgress'", "'Running'")],
    ['publish', 'dropped', () => undefined],
  ] as const)('after an edit of its file, %s alone is %s', (name, change, edit) => {
    const { current, upgrade } = upgradeAfter(name, edit);
    expect(upgrade).toMatchObject({ created: [], replaced: [], dropped: [], [change]: [{ name }] });

    const next = { version: SCHEMA_VERSION + 1, sql: syntax.upgradeStatements(upgrade).join('\n\n') };
    const upgraded = routinesAfter(syntax, [...scripts, next]);
    upgraded.delete(`version_${SCHEMA_VERSION}`);
    expect(codesOf(upgraded.values())).toEqual(codesOf(current));
  });

  test('keep their released parameters', () => {
    const renameParameter = (text: string) => text.replace(/(^CREATE [^]*?(?:p_|@))event/m, '$1other');
    expect(() => upgradeAfter('deliver', renameParameter)).toThrow('The parameters of deliver');
  });

  test('are created after those that they call', () => {
    const names = currentRoutines(syntax).map(({ name }) => name);
    const chain = ['new_id', 'deliver', 'write_from_sql', 'publish'];
    expect(names.filter((name) => chain.includes(name))).toEqual(chain);
  });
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
    for (const [file, sql] of Object.entries(readFiles(`${DECLARATIVE}/**/*.sql`))) {
      const created = [...sql.matchAll(/^CREATE (?:SCHEMA|TABLE|VIEW|FUNCTION|PROCEDURE) \S*\[(\w+)\]/gm)];
      expect(created.map((match) => match[1])).toEqual([path.basename(file, '.sql')]);
    }
  });

  test('has the columns, indexes and options of the migrations', () => {
    const declared = codeOf(declaredBatches().join('\n'));
    const statements = batchesOf(schemaSql({ database: 'mssql' })).flatMap(
      (batch) => /^(?:CREATE TABLE|ALTER TABLE|CREATE [A-Z ]*INDEX) [^]*/m.exec(batch)?.[0] ?? [],
    );
    // An added column stands in its table's definition, just before the table's constraints.
    const parts = statements.flatMap((sql) =>
      sql.replace(/^ALTER TABLE \S+ ADD (.*);/, '$1').split(/^ {2}CONSTRAINT/m),
    );
    expect(parts.length).toBeGreaterThan(50);
    expect(parts.filter((part) => !declared.includes(codeOf(part)))).toEqual([]);
  });

  test('has the current version, and no rows', () => {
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
