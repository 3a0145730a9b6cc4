import { defineEvent, defineJob, defineMessage, handler, withTenant } from 'typeorm-outbox';
import { createRecorder } from 'typeorm-outbox/testing';
import { useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';

const harness = useHarness();
const Report = defineMessage<string>('report');
const Paid = defineEvent<string>('paid');
const Export = defineJob<string>('export');
const queue = () => harness.host().queue('autocommit');

/** Names that a careless join of tenant and key would confuse, and the longest that are allowed. */
const OWNERS = [
  { tenantId: undefined, name: 'k' },
  { tenantId: 'acme', name: 'k' },
  { tenantId: 'Acme', name: 'k' },
  { tenantId: 'acme ', name: 'k' },
  { tenantId: 'globex', name: 'k' },
  { tenantId: 'a', name: 'b\nc' },
  { tenantId: 'a\nb', name: 'c' },
  { tenantId: undefined, name: 'a\nb\nc' },
  { tenantId: 'é'.repeat(255), name: 'é'.repeat(255) },
];

describe.each([
  ['key', 'key'],
  ['idempotencyKey', 'idempotency_key'],
] as const)('%s', (option, inSql) => {
  const items = OWNERS.map(({ tenantId, name }) => ({ payload: 'p', tenantId, [option]: name }));

  test('matches within its tenant, and in no other', async () => {
    const enqueueEach = async () => {
      const ids = [];
      for (const { payload, ...options } of items) ids.push(await queue().enqueue(Report, payload, options));
      return ids;
    };
    const ids = await enqueueEach();
    expect(new Set(ids).size).toBe(items.length);
    expect(await enqueueEach()).toEqual(ids);
    expect(await queue().enqueueMany(Report, items)).toEqual(ids);
  });

  test('is kept apart by tenant within one enqueueMany', async () => {
    const ids = await queue().enqueueMany(Report, [...items, ...items]);
    expect(new Set(ids).size).toBe(items.length);
    expect(ids.slice(items.length)).toEqual(ids.slice(0, items.length));
  });

  test('means the same in SQL', async () => {
    const ids = await queue().enqueueMany(Report, items);
    const send = (tenantId: string | undefined, name: string) =>
      callSql(harness.dataSource, harness.table('send'), {
        type: 'report',
        payload: '"p"',
        tenant_id: tenantId ?? null,
        [inSql]: name,
      });
    for (const [n, { tenantId, name }] of OWNERS.entries()) expect(await send(tenantId, name)).toBe(ids[n]);
    const fresh = await send('initech', 'k');
    expect(ids).not.toContain(fresh);
    expect(await queue().enqueue(Report, 'p', { tenantId: 'initech', [option]: 'k' })).toBe(fresh);
  });

  test("takes a job's tenant from its scope", async () => {
    const jobs = harness.host().jobs('autocommit');
    const schedule = (tenant: string) => withTenant(tenant, () => jobs.schedule(Export, 'p', { [option]: 'k' }));
    const [acme, globex] = [await schedule('acme'), await schedule('globex')];
    expect(globex).not.toBe(acme);
    expect(await schedule('acme')).toBe(acme);
  });

  test("does not wait for another tenant's open transaction", async () => {
    const host = harness.host();
    await harness.dataSource.transaction(async (tx) => {
      const acme = await host.queue(tx).enqueue(Report, 'p', { tenantId: 'acme', [option]: 'k' });
      expect(await queue().enqueue(Report, 'p', { tenantId: 'globex', [option]: 'k' })).not.toBe(acme);
    });
  }, 20_000);

  test('is kept apart by tenant in a recorder', async () => {
    const ids = await createRecorder()
      .queue()
      .enqueueMany(Report, [...items, ...items]);
    expect(new Set(ids).size).toBe(items.length);
  });
});

test("one tenant's replace leaves another's payload alone", async () => {
  for (const tenantId of ['acme', 'globex', 'acme'])
    await queue().enqueue(Report, `of ${tenantId}`, { tenantId, key: 'k', onConflict: 'replace' });
  const ran: string[] = [];
  const record = handler(Report, ({ tenantId, payload }) => void ran.push(`${tenantId}: ${payload}`));
  await harness.host({ consumers: { default: {} }, handlers: [record] }).drain();
  expect(ran.sort()).toEqual(['acme: of acme', 'globex: of globex']);
});

test("a tenant's key is shown as it was given, can be cancelled by it, and is free once claimed", async () => {
  const options = { tenantId: 'acme', key: 'k' };
  const first = await queue().enqueue(Report, 'p', options);
  expect(await harness.get(first)).toMatchObject({ key: 'k' });
  expect(await queue().cancelAll(options)).toEqual({ cancelled: 1, requested: 0 });
  const second = await queue().enqueue(Report, 'p', options);
  await harness.host({ consumers: { default: {} }, handlers: [handler(Report, () => {})] }).drain();
  expect(new Set([first, second, await queue().enqueue(Report, 'p', options)]).size).toBe(3);
});

test("two tenants' events with one idempotency key are both published", async () => {
  const publish = (tenantId: string) => queue().publish(Paid, 'p', { tenantId, idempotencyKey: 'k' });
  const ids = [await publish('acme'), await publish('globex')];
  expect(ids[0]).not.toBe(ids[1]);
  const again = ['acme', 'globex'].map((tenantId) => ({ payload: 'p', tenantId, idempotencyKey: 'k' }));
  expect(await queue().publishMany(Paid, again)).toEqual(ids);
});

test('an idempotency key with no tenant matches no tenant after its message has been deleted', async () => {
  const first = await queue().enqueue(Report, 'p', { idempotencyKey: 'k' });
  await harness.host().admin.delete(first);
  expect(await queue().enqueue(Report, 'p', { tenantId: 'acme', idempotencyKey: 'k' })).not.toBe(first);
  expect(await queue().enqueue(Report, 'p', { idempotencyKey: 'k' })).toBe(first);
});

describe('a replace', () => {
  const replacing = { key: 'k', onConflict: 'replace' } as const;
  const ofAnn = { userId: 'ann', entityId: 'e1', correlationId: 'c1', metadata: { of: 'ann' } };
  const ofBob = { userId: 'bob', entityId: 'e2', correlationId: 'c2', metadata: { of: 'bob' } };

  test("takes the new enqueue's ids and metadata, so that erase finds the data", async () => {
    const id = await queue().enqueue(Report, 'about ann', { ...replacing, ...ofAnn });
    await queue().enqueue(Report, 'about bob', { ...replacing, ...ofBob });
    expect(await harness.get(id)).toMatchObject({ payload: 'about bob', ...ofBob });
    expect(await harness.host().admin.erase({ userId: 'bob' })).toEqual({ erased: 1, remaining: 0 });
  });

  test('keeps nothing of the first enqueue that the new one leaves out', async () => {
    const jobs = harness.host().jobs('autocommit');
    const continueWith = { job: Export, params: 'more about ann' };
    const id = await jobs.schedule(Export, 'about ann', { ...replacing, ...ofAnn, continueWith });
    await jobs.schedule(Export, 'about nobody', replacing);
    const [body] = await harness.dataSource.query(`SELECT * FROM ${harness.table('body')} WHERE id = '${id}'`);
    expect(body).toMatchObject({ user_id: null, entity_id: null, correlation_id: null, metadata: null, extras: null });
  });

  test('does the same in a recorder', async () => {
    const recorder = createRecorder();
    await recorder.queue().enqueue(Report, 'about ann', { ...replacing, ...ofAnn });
    await recorder.queue().enqueue(Report, 'about bob', { ...replacing, ...ofBob });
    expect(recorder.enqueued(Report)).toMatchObject([{ payload: 'about bob', ...ofBob }]);
  });
});
