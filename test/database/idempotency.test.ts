import { defineEvent, defineJob, defineMessage, handler, ValidationError } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';

const t = useHarness();
const Paid = defineMessage<number>('paid');
const once = { idempotencyKey: 'evt_1' };
const queue = () => t.host().queue('autocommit');

test('a repeat writes nothing and gives the first id, whatever became of that message', async () => {
  const host = t.host({ consumers: { default: {} }, handlers: [handler(Paid, () => {})] });
  const id = await queue().enqueue(Paid, 1, once);
  expect(await queue().enqueue(Paid, 2, once)).toBe(id);
  await host.drain();
  expect(await t.get(id)).toMatchObject({ state: 'Succeeded', payload: 1 });
  await host.admin.delete(id);
  expect(await queue().enqueue(Paid, 3, once)).toBe(id);
  expect(await t.count('body')).toBe(0);
});

test('keys are apart by type, and by every character', async () => {
  const keys = ['k', 'K', 'k ', '中', '文', 'x'.repeat(255), `${'x'.repeat(254)}y`];
  await queue().enqueueMany(
    Paid,
    keys.map((idempotencyKey) => ({ payload: 1, idempotencyKey })),
  );
  await queue().enqueue(defineMessage('other'), 1, { idempotencyKey: 'k' });
  expect(await t.count('pending')).toBe(keys.length + 1);
});

test('it holds for jobs and events, and a repeated event is not delivered again', async () => {
  const [Report, Placed] = [defineJob('report'), defineEvent<number>('placed')];
  const host = t.host({ consumers: { default: {} }, handlers: [handler(Placed.subscription('mail'), () => {})] });
  await host.drain();
  const schedule = () => host.jobs('autocommit').schedule(Report, undefined, { ...once, delay: '1h' });
  expect(await schedule()).toBe(await schedule());
  const id = await queue().publish(Placed, 1, once);
  expect(await queue().publish(Placed, 2, once)).toBe(id);
  const ids = await queue().publishMany(Placed, [{ payload: 3 }, { payload: 4, ...once }]);
  expect(ids).toEqual([expect.not.stringContaining(id), id]);
  expect(await host.admin.count({ type: 'placed/mail' })).toBe(2);
  expect(await host.admin.count({ type: 'report', delayed: true })).toBe(1);
});

test('a bulk enqueue drops repeats within it and before it, and keeps its order', async () => {
  const got: number[] = [];
  const first = await queue().enqueue(Paid, 0, { idempotencyKey: 'm', orderingKey: 'o' });
  const keys = ['z', 'm', undefined, 'a', 'z'];
  const items = keys.map((idempotencyKey, n) => ({ payload: n + 1, idempotencyKey, orderingKey: 'o' }));
  const ids = await queue().enqueueMany(Paid, items);
  expect({ repeatOfEarlier: ids[1], repeatWithin: ids[4] }).toEqual({ repeatOfEarlier: first, repeatWithin: ids[0] });
  await t.host({ consumers: { default: {} }, handlers: [handler(Paid, ({ payload }) => got.push(payload))] }).drain();
  expect(got).toEqual([0, 1, 3, 4]);
});

test('the key rolls back with the caller', async () => {
  const failed = t.dataSource.transaction(async (tx) => {
    await t.host().queue(tx).enqueue(Paid, 1, once);
    throw new Error('undo');
  });
  await expect(failed).rejects.toThrow('undo');
  expect(await t.get(await queue().enqueue(Paid, 2, once))).toMatchObject({ payload: 2 });
});

test('racing callers get one message and no error, in whichever order they name their keys', async () => {
  const host = t.host();
  const race = (keys: string[]) =>
    t.dataSource.transaction('READ COMMITTED', async (tx) => {
      const items = keys.map((idempotencyKey) => ({ payload: 1, idempotencyKey }));
      return (await host.queue(tx).enqueueMany(Paid, items)).sort().join();
    });
  const alone = await Promise.all([1, 2, 3, 4].map(() => race(['alone'])));
  const several = await Promise.all(['abc', 'cba', 'bca', 'cab'].map((keys) => race([...keys])));
  expect({
    resultsForOneKey: new Set(alone).size,
    resultsForSeveralKeys: new Set(several).size,
    pending: await t.count('pending'),
  }).toEqual({ resultsForOneKey: 1, resultsForSeveralKeys: 1, pending: 4 });
});

test('the window counts from the first enqueue, and after it the key is free', async () => {
  const first = await queue().enqueue(Paid, 1, { ...once, idempotencyWindow: 200 });
  const repeat = () => queue().enqueue(Paid, 2, { ...once, idempotencyWindow: '30d' });
  const second = await until(() => repeat().then((id) => id !== first && id));
  expect(await repeat()).toBe(second);
  expect(await t.count('pending')).toBe(2);
});

test('upkeep purges keys after their window, in batches, and leaves the others whatever the retention', async () => {
  const id = await queue().enqueue(Paid, 1, once);
  const brief = [...'abcde'].map((idempotencyKey) => ({ payload: 1, idempotencyKey, idempotencyWindow: 1 }));
  await queue().enqueueMany(Paid, brief);
  await t.worker([handler(Paid, () => {})], { retention: { keepFor: '1ms', sweepInterval: 20, batchSize: 2 } });
  await until(async () => (await t.count('idempotency_key')) === 1 && (await t.count('body')) === 0);
  expect(await queue().enqueue(Paid, 2, once)).toBe(id);
});

test.each([
  [{ idempotencyKey: '' }, /idempotencyKey: must not be empty/],
  [{ idempotencyKey: 'k'.repeat(256) }, /idempotencyKey: is longer than the limit of 255/],
  [{ ...once, idempotencyWindow: 'a while' }, /idempotencyWindow: 'a while' is not a duration/],
  [{ ...once, idempotencyWindow: '1M' }, /would be minutes, not months/],
  [{ ...once, idempotencyWindow: 0 }, /must be longer than 0/],
  [{ idempotencyWindow: '1d' }, /idempotencyWindow needs an idempotencyKey/],
  [{ ...once, key: 'k' }, /give key or idempotencyKey, not both/],
])('bad options are refused, and write nothing: %#', async (options, reason) => {
  const refused = queue().enqueue(Paid, 1, options);
  await expect(refused).rejects.toThrow(ValidationError);
  await expect(refused).rejects.toThrow(reason);
  expect(await t.count('body')).toBe(0);
  expect(await t.count('idempotency_key')).toBe(0);
});
