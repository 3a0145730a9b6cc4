import { defineEvent, defineJob, defineMessage, defineThrottle, handler } from 'typeorm-outbox';
import { call, Charge, dashboardKit, OWN } from '../support/dashboard';
import { until, useHarness } from '../support/harness';
import { waitingImport } from './fixtures/import-workflow';

// Every route, with no browser, so that it runs wherever a database does.

const harness = useHarness();
const kit = dashboardKit(harness);

async function serve() {
  const url = await kit.serve();
  const send =
    (method: string) =>
    async (api: string, query = {}, headers = {}) => {
      const { status, body } = await call(url, method, { api, ...query }, { ...OWN, ...headers });
      expect({ api, status, error: body?.error }).toEqual({ api, status: 200 });
      return body;
    };
  return { get: send('GET'), post: send('POST') };
}

test('messages are counted, found, grouped and changed', async () => {
  const { get, post } = await serve();
  const [first, second] = await kit.many(2, (n) => ({ payload: { error: `No order ${n}` }, entityId: `order-${n}` }));
  await kit.failAll();
  const id = await kit.enqueue({}, { delay: '1h' });
  expect((await get('overview')).totals).toMatchObject({ failed: 2, delayed: 1 });
  expect(await get('history', { period: '5m' })).toHaveLength(60);
  expect(await get('find', { id: 'order-0' })).toEqual({ field: 'entityId' });
  expect((await get('messages', { idEndsWith: first!.slice(-8) })).messages).toMatchObject([{ id: first }]);
  expect((await get('message', { id: second })).message.errors).toMatchObject([{ message: 'No order 1' }]);

  const [{ errorHash }] = await get('failures', { similar: true });
  const { count, filter } = await get('plan', { action: 'retry', errorHash });
  expect(count).toBe(2);
  expect((await post('retry', { ...filter, step: true })).changed).toBe(2);
  for (const action of ['runNow', 'cancel', 'delete']) expect((await post(action, { id })).changed).toBe(1);
  expect(await get('count', { type: Charge.name })).toBe(2);
  expect(await post('pause', { stream: 'default' })).toBe(true);
  expect(await post('resume', { stream: 'default' })).toBe(true);
});

test('schedules are searched, switched and run', async () => {
  const { get, post } = await serve();
  await harness.host().jobs('autocommit').upsertRecurring(defineJob('digest'), { cron: '0 3 1 1 *' });
  await post('disableSchedule', { id: 'digest' });
  expect(await get('schedules', { text: 'DIG' })).toMatchObject({ total: 1, schedules: [{ enabled: false }] });
  await post('enableSchedule', { id: 'digest' });
  expect(await harness.get(await post('runSchedule', { id: 'digest' }))).toMatchObject({ type: 'digest' });
});

test('a subscription is replayed and removed', async () => {
  const { get, post } = await serve();
  const Placed = defineEvent('placed');
  const id = await harness.host().queue('autocommit').publish(Placed, {});
  await harness.worker([handler(Placed.subscription('mail'), () => {})]);
  expect(await get('instances')).toMatchObject([{ types: ['placed/mail'] }]);
  expect(await get('subscriptions')).toMatchObject([{ type: 'placed/mail', live: true }]);
  expect(await post('replaySubscription', { type: 'placed/mail' })).toBe(1);
  expect((await get('deliveries', { id })).deliveries).toMatchObject([{ type: 'placed/mail' }]);
  await post('removeSubscription', { type: 'placed/mail' });
  expect(await get('subscriptions')).toEqual([]);
});

test('a throttle is overridden and reset', async () => {
  const { get, post } = await serve();
  await harness.worker([handler(defineMessage('call', { throttle: defineThrottle('partner') }), () => {})]);
  await post('setThrottle', { name: 'partner', rate: '10/s', perGroupConcurrency: 2 });
  const limits = { rate: { max: 10, per: 1000 }, perGroup: { concurrency: 2 } };
  expect(await get('throttles')).toMatchObject([{ name: 'partner', limits }]);
  await post('resetThrottle', { name: 'partner' });
  expect((await get('throttles'))[0].limits).toEqual({});
});

test('a workflow is listed with its children, and signalled', async () => {
  const { get, post } = await serve();
  const id = await waitingImport(harness);
  expect((await get('messages', { workflow: true })).messages).toMatchObject([
    { id, waitingFor: [{ name: 'approval' }] },
  ]);
  expect(await get('count', { parentId: id })).toBe(3);
  await post('signal', { id, name: 'approved' }, { 'x-outbox-payload': encodeURIComponent('{"by":"Zoë"}') });
  expect(await until(async () => (await get('message', { id })).message.result)).toEqual({ by: 'Zoë' });
});
