import { defineEvent, defineMessage, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { release, releasedHost } from '../support/release-hosts';

const t = useHarness();
const Placed = defineEvent<number>('placed');
const Mail = Placed.subscription('mail');
const consumers = { default: {} };

async function deliverTwoEvents() {
  const host = t.host({ consumers, handlers: [handler(Mail, () => {})] });
  for (const n of [1, 2]) {
    await host.queue('autocommit').publish(Placed, n);
    await host.drain();
  }
  return host;
}

test('a worker of the last release may purge events and deliveries, and a replay then neither fails nor doubles any', async () => {
  const host = await deliverTwoEvents();

  const handlers = [release.handler(release.defineMessage('plain'), () => {})];
  await releasedHost(t, { consumers, handlers, retention: { keepFor: 1, sweepInterval: 20 } }).start();
  await until(async () => (await t.count('body')) === 0);

  expect(await host.admin.subscriptions.replay(Mail.name)).toBe(0);
});

test('events that were deleted by hand are not replayed, and what they leave behind is swept away', async () => {
  const host = await deliverTwoEvents();
  for (const table of ['outcome', 'body']) await t.dataSource.query(`DELETE FROM ${t.table(table)}`);

  expect(await host.admin.subscriptions.replay(Mail.name)).toBe(0);

  await t.worker([handler(defineMessage('plain'), () => {})], { retention: { sweepInterval: 20 } });
  await until(async () => (await t.count('event')) === 0);
});
