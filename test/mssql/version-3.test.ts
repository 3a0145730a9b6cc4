// Version 2 stored keys with no regard to the tenant. These tests write keys with its procedures, and then upgrade.
import { randomUUID } from 'node:crypto';
import { defineMessage, schemaSql, type Messaging } from 'typeorm-outbox';
import { applySql, catalogOf } from '../support/catalog';
import { nameIn } from '../support/database';
import { uniqueName, useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';
import { testExceptOnBabelfish } from '../support/sql-server';

const harness = useHarness();
const Report = defineMessage<string>('report');
const schema = uniqueName();
const KINDS = [
  ['key', 'key'],
  ['idempotencyKey', 'idempotency_key'],
] as const;

/** The id of the message that version 2 stored under each key. Those that begin with 'bare' have no tenant. */
const stored: Record<string, string> = {};
let host: Messaging;

beforeAll(async () => {
  await applySql(harness.dataSource, schemaSql({ database: 'mssql', schema, to: 2 }));
  for (const [option, inSql] of KINDS) {
    for (const name of ['acme first', 'globex first', 'none first', 'bare', 'gone']) {
      const key = `${name} ${option}`;
      const message = { type: 'report', payload: '"old"', tenant_id: name === 'bare' ? null : 'acme', [inSql]: key };
      stored[key] = await callSql(harness.dataSource, nameIn(schema, 'send'), message);
    }
  }
  host = harness.host({ schema });
  await host.migrate();
}, 120_000);

const enqueue = (options: object) => host.queue('autocommit').enqueue(Report, 'new', options);

/** As a host of release 0.2.0 does before it writes several messages. */
async function reserveWithoutTenant(id: string, key: string): Promise<string> {
  const sql = `DECLARE @holder char(36);
    EXEC ${nameIn(schema, 'reserve_key')} @0, N'report', @1, 60000, @holder OUTPUT; SELECT @holder AS holder`;
  return (await harness.dataSource.transaction((tx) => tx.query(sql, [id, key])))[0].holder;
}

describe.each(KINDS)('a %s that version 2 stored', (option) => {
  test.each([
    ['acme first', ['acme', 'globex', undefined]],
    ['globex first', ['globex', undefined, 'acme']],
    ['none first', [undefined, 'acme', 'globex']],
    ['bare', ['acme', undefined, 'globex']],
  ])('matches only the tenant of its message: %s', async (name, tenants) => {
    const key = `${name} ${option}`;
    const enqueueEach = async () => {
      const ids = [];
      for (const tenantId of tenants) ids.push(await enqueue({ tenantId, [option]: key }));
      return ids;
    };
    const ids = await enqueueEach();
    expect(ids[tenants.indexOf(name === 'bare' ? undefined : 'acme')]).toBe(stored[key]);
    expect(new Set(ids).size).toBe(3);
    expect(await enqueueEach()).toEqual(ids);
  });
});

test('an idempotency key of version 2 whose message is gone matches every tenant that has none of its own', async () => {
  const idempotencyKey = 'gone idempotencyKey';
  const ofGlobex = await enqueue({ tenantId: 'globex', idempotencyKey });
  await host.admin.delete(stored[idempotencyKey]!);

  for (const tenantId of ['acme', 'initech', undefined])
    expect(await enqueue({ tenantId, idempotencyKey })).toBe(stored[idempotencyKey]);
  expect(await enqueue({ tenantId: 'globex', idempotencyKey })).toBe(ofGlobex);
});

test("a host that gives no tenant repeats no tenant's message, and its own key is honoured", async () => {
  const ofAcme = await enqueue({ tenantId: 'acme', idempotencyKey: 'new host' });
  expect(await reserveWithoutTenant(randomUUID(), 'new host')).toBe(ofAcme);

  const id = randomUUID();
  expect(await reserveWithoutTenant(id, 'old host')).toBe(id);
  expect(await reserveWithoutTenant(randomUUID(), 'old host')).toBe(id);
  expect(await enqueue({ tenantId: 'acme', idempotencyKey: 'old host' })).toBe(id);
});

test("a key with no tenant cannot pass for a tenant's", async () => {
  const id = await enqueue({ tenantId: 'acme', key: 'secret' });
  const [row] = await harness.dataSource.query(`SELECT [key] FROM ${nameIn(schema, 'pending')} WHERE id = @0`, [id]);
  expect(await enqueue({ key: row.key, onConflict: 'replace' })).not.toBe(id);
  expect(await enqueue({ tenantId: 'acme', key: 'secret' })).toBe(id);
});

test('the upgrade can be applied again, and leaves what a first install makes', async () => {
  await applySql(harness.dataSource, schemaSql({ database: 'mssql', schema, from: 2 }));
  expect(await catalogOf(harness.dataSource, schema)).toEqual(await catalogOf(harness.dataSource, harness.schema));
  expect(await enqueue({ tenantId: 'acme', key: 'again' })).toBe(await enqueue({ tenantId: 'acme', key: 'again' }));
}, 120_000);

testExceptOnBabelfish('it has no users without a login')('the upgrade keeps what was granted', async () => {
  const [old, user] = [uniqueName(), uniqueName()];
  await applySql(harness.dataSource, schemaSql({ database: 'mssql', schema: old, to: 2 }));
  await harness.dataSource.query(`CREATE USER ${user} WITHOUT LOGIN`);
  for (const routine of ['send', 'write_message', 'reserve_key', 'deliver'])
    await harness.dataSource.query(`GRANT EXECUTE ON ${nameIn(old, routine)} TO ${user}`);
  const granted = () =>
    harness.dataSource.query(
      'SELECT major_id FROM sys.database_permissions WHERE grantee_principal_id = USER_ID(@0) ORDER BY major_id',
      [user],
    );
  const before = await granted();

  await harness.host({ schema: old }).migrate();
  expect(await granted()).toEqual(before);
});
