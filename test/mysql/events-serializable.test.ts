import { defineEvent, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';

const t = useHarness();
const Placed = defineEvent<number>('placed');
const ordered = { orderingKey: 'k' };

/** Such a transaction locks the subscriptions that it has read, and the gaps between them. */
async function publishAndStayOpen(n: number) {
  const runner = t.dataSource.createQueryRunner();
  await runner.startTransaction('SERIALIZABLE');
  t.onCleanup(async () => {
    if (runner.isTransactionActive) await runner.rollbackTransaction();
    await runner.release();
  });
  await t.host().queue(runner).publish(Placed, n);
  return runner;
}

test('a new subscriber starts beside an open SERIALIZABLE publisher, and misses nothing while it is down', async () => {
  const queue = t.host().queue('autocommit');
  await queue.publish(Placed, 0);
  const open = await publishAndStayOpen(1);
  const got: number[] = [];
  const start = () => t.worker([handler(Placed.subscription('mail'), ({ payload }) => void got.push(payload))]);
  const first = await start();
  expect(await first.admin.subscriptions.list()).toMatchObject([{ type: 'placed/mail', live: true }]);
  await queue.publish(Placed, 2, ordered);
  await until(() => got.length === 1);
  await first.stop();

  await queue.publish(Placed, 3, ordered);
  await open.commitTransaction();
  // Another subscriber looks at these events first.
  await t.host({ consumers: { default: {} }, handlers: [handler(Placed.subscription('other'), () => {})] }).drain();
  const second = await start();
  await until(() => got.length === 3);
  expect({ got: got.sort(), logs: second.logs }).toEqual({ got: [1, 2, 3], logs: [] });

  await until(async () => (await t.count('subscription', "name = 'mail'")) === 1, 'publishers to see it');
});

test('a subscriber that has moved to another stream starts beside one too, and gets its event', async () => {
  const got: number[] = [];
  const start = (stream: string) =>
    t.worker([handler(Placed.subscription('mail', { stream }), ({ payload }) => void got.push(payload))], {
      streams: [stream],
      consumers: { [stream]: {} },
    });
  await (await start('old')).stop();
  const open = await publishAndStayOpen(1);
  const { admin } = await start('new');
  await open.commitTransaction();
  await until(() => got.length === 1);
  expect(await admin.subscriptions.list()).toMatchObject([{ stream: 'new', live: true }]);
});
