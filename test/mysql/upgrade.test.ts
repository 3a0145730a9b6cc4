import { randomUUID } from 'node:crypto';
import type { DataSource, EntityManager } from 'typeorm';
import { defineMessage, handler, schemaSql } from 'typeorm-outbox';
import { applySql, catalogOf, versionOf } from '../support/catalog';
import { nameIn } from '../support/database';
import { uniqueName, until, useHarness } from '../support/harness';

const t = useHarness();
const Task = defineMessage<string>('task');
const queue = () => t.host().queue('autocommit');

interface OldOptions {
  tenantId?: string;
  key?: string;
  idempotencyKey?: string;
}

/** Stores a key without its tenant, by the procedures that enqueueMany calls in a host of schema version 2. */
async function enqueueAsOld(options: OldOptions, on: DataSource | EntityManager = t.dataSource, schema = t.schema) {
  if (!('queryRunner' in on && on.queryRunner)) return on.transaction((tx) => enqueueAsOld(options, tx, schema));
  const id = randomUUID();
  const holder = async () => (await on.query('SELECT @id AS id'))[0].id as string;
  if (options.idempotencyKey) {
    await on.query(`CALL ${nameIn(schema, 'reserve_key')}(?, 'task', ?, 3600000, @id)`, [id, options.idempotencyKey]);
    if ((await holder()) !== id) return holder();
  }
  await on.query(
    `CALL ${nameIn(schema, 'enqueue')}(?, 'task', 'default', 0, 0, NULL, 5, '"old"', NULL, NULL, NULL,
      NULL, NULL, ?, NULL, NULL, ?, FALSE, NULL, NULL, @id)`,
    [id, options.tenantId, options.key],
  );
  return holder();
}

describe.each(['key', 'idempotencyKey'])('a %s that version 2 has stored', (option) => {
  const enqueue = (tenantId?: string) => queue().enqueue(Task, 'new', { tenantId, [option]: 'k' });

  test.each([
    ['acme', 'globex', undefined],
    [undefined, 'globex', 'acme'],
    ['globex', 'acme', undefined],
  ])("matches only its message's tenant, when %s, %s and %s come in turn", async (...tenants) => {
    const old = await enqueueAsOld({ tenantId: 'acme', [option]: 'k' });
    const ids = [];
    for (const tenantId of tenants) ids.push(await enqueue(tenantId));
    expect(ids.map((id) => id === old)).toEqual(tenants.map((tenantId) => tenantId === 'acme'));
    expect(await Promise.all(tenants.map(enqueue))).toEqual(ids);
  });

  test('with no tenant matches no tenant', async () => {
    const old = await enqueueAsOld({ [option]: 'k' });
    expect(await enqueue('acme')).not.toBe(old);
    expect(await enqueue()).toBe(old);
  });

  test('is kept from a caller with no tenant whose snapshot is older than the key', async () => {
    await t.dataSource.transaction('REPEATABLE READ', async (tx) => {
      await tx.query(`SELECT count(*) FROM ${t.table('body')}`);
      const old = await enqueueAsOld({ tenantId: 'acme', [option]: 'k' });
      expect(
        await t
          .host()
          .queue(tx)
          .enqueue(Task, 'new', { [option]: 'k' }),
      ).not.toBe(old);
    });
  });
});

test.each(['acme', undefined])('a key that a caller of tenant %s has moved is free once claimed', async (tenantId) => {
  const old = await enqueueAsOld({ tenantId: 'acme', key: 'k' });
  await queue().enqueue(Task, 'new', { tenantId, key: 'k' });
  await t.host({ consumers: { default: {} }, handlers: [handler(Task, () => {})] }).drain();
  expect(await t.count('waiting_key')).toBe(0);
  expect(await queue().enqueue(Task, 'new', { tenantId: 'acme', key: 'k' })).not.toBe(old);
});

test('if a tenant has a message of each version under one key, the newer keeps the key and both run', async () => {
  const newer = await queue().enqueue(Task, 'new', { tenantId: 'acme', key: 'k' });
  await enqueueAsOld({ tenantId: 'acme', key: 'k' });
  await queue().enqueue(Task, 'new', { key: 'k' });
  expect(await queue().enqueue(Task, 'new', { tenantId: 'acme', key: 'k' })).toBe(newer);
  await t.host({ consumers: { default: {} }, handlers: [handler(Task, () => {})] }).drain();
  expect({ ended: await t.count('outcome'), keys: await t.count('waiting_key') }).toEqual({ ended: 3, keys: 0 });
});

test('an idempotency key of version 2 whose message is gone matches every tenant until its window ends', async () => {
  const old = await enqueueAsOld({ tenantId: 'acme', idempotencyKey: 'k' });
  await t.host().admin.delete(old);
  const enqueue = (tenantId?: string) => queue().enqueue(Task, 'new', { tenantId, idempotencyKey: 'k' });
  for (const tenantId of ['acme', 'globex', undefined]) expect(await enqueue(tenantId)).toBe(old);
  await t.dataSource.query(`UPDATE ${t.table('idempotency_key')} SET expires_at = '2000-01-01'`);
  expect(new Set([old, await enqueue('acme'), await enqueue('globex'), await enqueue()]).size).toBe(4);
});

test("a host of version 2 does not repeat a tenant's message, until the window ends", async () => {
  const options = { tenantId: 'acme', idempotencyKey: 'k' };
  const first = await queue().enqueue(Task, 'new', options);
  expect(await enqueueAsOld(options)).toBe(first);
  expect(await queue().enqueue(Task, 'new', { idempotencyKey: 'k' })).not.toBe(first);
  await t.dataSource.query(`UPDATE ${t.table('idempotency_key')} SET expires_at = '2000-01-01'`);
  const second = await enqueueAsOld(options);
  expect(second).not.toBe(first);
  expect(await queue().enqueue(Task, 'new', options)).toBe(second);
});

test("a replace takes a message out of its throttle's group only if it names another", async () => {
  const replace = (group: string) => queue().enqueue(Task, 'p', { key: 'k', onConflict: 'replace', group });
  await replace('é');
  await t.dataSource.query(`UPDATE ${t.table('pending')} SET group_id = UUID()`);
  await replace('é');
  expect(await t.count('pending', 'group_id IS NULL')).toBe(0);
  await replace('É');
  expect(await t.count('pending', 'group_id IS NULL')).toBe(1);
});

describe('the upgrade from version 2', () => {
  async function installVersion2() {
    const schema = uniqueName();
    await applySql(t.dataSource, schemaSql({ database: 'mysql', schema, to: 2 }));
    return schema;
  }

  test('can be applied by hand, twice', async () => {
    const [schema, fresh] = [await installVersion2(), uniqueName()];
    const upgrade = schemaSql({ database: 'mysql', schema, from: 2 });
    for (const sql of [upgrade, upgrade]) await applySql(t.dataSource, sql);
    await t.host({ schema: fresh }).migrate();
    expect(await catalogOf(t.dataSource, schema)).toEqual(await catalogOf(t.dataSource, fresh));
  }, 60_000);

  test('does not fail a transaction whose snapshot is older', async () => {
    const schema = await installVersion2();
    await t.dataSource.transaction('REPEATABLE READ', async (tx) => {
      await tx.query(`SELECT count(*) FROM ${nameIn(schema, 'schema_version')}`);
      await t.host({ schema }).migrate();
      await enqueueAsOld({ idempotencyKey: 'a' }, tx, schema);
    });
    expect(await t.host({ schema }).admin.count({ type: 'task' })).toBe(1);
  }, 60_000);

  test("lets callers pass while it waits for a trigger's open transaction, and in the end gives up", async () => {
    const schema = await installVersion2();
    const orders = nameIn(schema, 'orders');
    await t.dataSource.query(`CREATE TABLE ${orders} (id int)`);
    await t.dataSource.query(`CREATE TRIGGER ${nameIn(schema, 'on_order')} AFTER INSERT ON ${orders} FOR EACH ROW
      CALL ${nameIn(schema, 'send')}('task', '1', NULL, @id)`);
    await t.dataSource.transaction(async (tx) => {
      await tx.query(`INSERT INTO ${orders} VALUES (1)`);
      const refused = expect(t.host({ schema }).migrate()).rejects.toThrow('Run the migration again');
      const waiting = `SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock' AND db = DATABASE()`;
      await until(async () => (await t.dataSource.query(waiting)).length > 0);
      await t.dataSource.query(`INSERT INTO ${orders} VALUES (2)`);
      expect(await versionOf(t.dataSource, schema)).toBe(2);
      await refused;
    });
    await t.host({ schema }).migrate();
    await t.dataSource.query(`INSERT INTO ${orders} VALUES (3)`);
    expect(await t.host({ schema }).admin.count({ type: 'task' })).toBe(3);
  }, 60_000);
});
