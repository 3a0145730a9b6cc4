import { applySql, catalogOf } from '../support/catalog';
import { uniqueName, useHarness } from '../support/harness';
import { scriptFiles } from '../tooling/fixtures/schema-files';
import { postgres, postgresTables, TABLES_FILE } from '../tooling/fixtures/schema/postgres';
import { codeOf, currentRoutines, readFiles } from '../tooling/fixtures/schema/routines';

const harness = useHarness();
const tables = readFiles(TABLES_FILE)[TABLES_FILE];

/** A migration does not replace a function for its comments, so those may differ. */
async function catalogWithoutComments(schema: string) {
  const catalog = await catalogOf(harness.dataSource, schema);
  return { ...catalog, functions: catalog.functions.map(({ name, text }) => ({ name, code: codeOf(text) })) };
}

test('tables.sql is that of a migrated schema; `npm run schema` writes it', async () => {
  expect(tables).toEqual(await postgresTables(harness.dataSource, harness.schema));
});

test('the current definitions, when they are run, give the same tables, views and functions as the migrations', async () => {
  const schema = uniqueName();
  const routines = currentRoutines(postgres).map(({ sql }) => sql);
  const versionScript = Object.values(scriptFiles(postgres)).at(-1);
  const sql = ['CREATE SCHEMA "outbox";', tables, ...routines, versionScript].join('\n');
  await applySql(harness.dataSource, sql.replaceAll('"outbox"', `"${schema}"`));
  expect(await catalogWithoutComments(schema)).toEqual(await catalogWithoutComments(harness.schema));
});
