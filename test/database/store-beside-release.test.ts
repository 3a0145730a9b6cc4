import * as today from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { loadRelease } from '../support/release';

const t = useHarness();

test('ordered messages that fail or are cancelled keep their order beside a worker of the last release', async () => {
  const ran: number[] = [];
  const [released, current] = [loadRelease(), today].map((library) => {
    const Step = library.defineMessage<number>('step', { retry: { maxAttempts: 2, baseDelay: 0 } });
    const run = library.handler(Step, ({ payload }, { attempt }) => {
      ran.push(payload);
      if (attempt <= payload % 3) throw new Error('not yet');
    });
    const options = { dataSource: t.dataSource, schema: t.schema, pollInterval: 50, logger: { warn() {}, error() {} } };
    const host = library.createMessaging({ ...options, handlers: [run], consumers: { default: {} } });
    t.onCleanup(() => host.stop());
    return { host, Step };
  });
  const numbers = Array.from({ length: 24 }, (_, n) => n);
  const items = numbers.map((payload) => ({ payload, orderingKey: `k${payload % 2}` }));
  const ids = await current!.host.queue('autocommit').enqueueMany(current!.Step, items);
  await current!.host.queue('autocommit').cancel(ids[0]!);
  await released!.host.queue('autocommit').cancel(ids[1]!);

  await Promise.all([released!.host.start(), current!.host.start()]);
  await until(async () => (await current!.host.admin.count({ state: ['New', 'InProgress'] })) === 0);

  const expected = numbers.slice(2).flatMap((n) => (n % 3 === 0 ? [n] : [n, n]));
  const ofKey = (key: number) => (n: number) => n % 2 === key;
  for (const key of [0, 1]) expect(ran.filter(ofKey(key))).toEqual(expected.filter(ofKey(key)));
  expect(await released!.host.admin.count({ state: 'Failed' })).toBe(8);
});
