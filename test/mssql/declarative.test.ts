import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { defineMessage, handler, schemaSql } from 'typeorm-outbox';
import { uniqueName, until, useHarness } from '../support/harness';

const t = useHarness();
const PROJECT = path.join(__dirname, '../../schema/mssql/declarative');

/** In an order that satisfies the dependencies, which a dacpac works out for itself. */
const files = ['Security', 'Functions', 'Tables', 'Views'].flatMap((folder) =>
  readdirSync(path.join(PROJECT, folder)).map((file) => path.join(PROJECT, folder, file)),
);
const batchesOf = (sql: string) => sql.split(/^GO\s*$/m).flatMap((batch) => batch.trim() || []);
const declared = files.flatMap((file) => batchesOf(readFileSync(file, 'utf8')));

async function objectsOf(schema: string) {
  const read = (sql: string) => t.dataSource.query(sql, [schema]);
  return {
    objects: await read(`SELECT name, type FROM sys.objects
      WHERE schema_id = SCHEMA_ID(@0) AND type IN ('U', 'V', 'FN') ORDER BY name`),
    columns:
      await read(`SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, IS_NULLABLE, COLLATION_NAME
      FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = @0 ORDER BY TABLE_NAME, ORDINAL_POSITION`),
  };
}

test('each file of the project creates one object, and is named after it', () => {
  for (const file of files) {
    const created = [...readFileSync(file, 'utf8').matchAll(/^CREATE (?:SCHEMA|TABLE|VIEW|FUNCTION) \S*\[(\w+)\]/gm)];
    expect(created.map((match) => match[1])).toEqual([path.basename(file, '.sql')]);
  }
});

test('the project has the statements of the migrations, indexes and options included, and no rows', () => {
  const isObject = (batch: string) => !/CREATE SCHEMA|SET ANSI_NULLS/.test(batch);
  const migrated = batchesOf(schemaSql({ database: 'mssql' }));
  expect(declared.filter(isObject).sort()).toEqual(migrated.filter(isObject).sort());
  expect(declared.join('\n')).not.toMatch(/\bINSERT\b/);
});

test('a database made from the project has the same objects, passes the version check and delivers', async () => {
  const schema = uniqueName();
  for (const batch of declared) await t.dataSource.query(batch.replaceAll('[outbox]', `[${schema}]`));

  const objects = await objectsOf(schema);
  expect(objects.columns.length).toBeGreaterThan(50);
  expect(objects).toEqual(await objectsOf(t.schema));

  const Ping = defineMessage<number>('ping');
  const received: number[] = [];
  const worker = await t.worker([handler(Ping, async ({ payload }) => void received.push(payload))], { schema });
  await worker.migrate();
  await worker.queue('autocommit').enqueue(Ping, 7);
  await until(() => received.length > 0);
  expect(received).toEqual([7]);
});
