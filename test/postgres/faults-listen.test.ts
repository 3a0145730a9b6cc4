// This import comes first, since it replaces the timers that the library loads.
import { controlClock } from '../support/clock';
import { defineMessage, handler } from 'typeorm-outbox';
import { aborted, gate, until, useHarness, type TestHost } from '../support/harness';
import { sent } from '../support/proxy';
import { connectThroughProxy } from './fixtures/proxied';

const harness = useHarness();
const Ping = defineMessage<null>('ping');
const handlers = [handler(Ping, () => undefined)];

/** Announces nothing, for hosts of one process would wake each other without the database. */
const enqueue = () => harness.host({ notifications: false }).queue('autocommit').enqueue(Ping, null);
const listenErrors = (worker: TestHost) =>
  worker.events.filter((event) => event.type === 'error' && event.operation.startsWith('listen')).length;

test('when its traffic is dropped, polling delivers and the listener notices and reconnects', async () => {
  const { proxy, dataSource } = await connectThroughProxy(harness);
  const worker = await harness.worker(handlers, { dataSource });
  await until(() => proxy.blackhole(sent('LISTEN')) === 1);
  const silenced = new Set();
  proxy.count((connection) => connection.hasSent('LISTEN') && silenced.add(connection).size > 0);

  await harness.reaches(await enqueue(), 'Succeeded');
  await until(() => proxy.count((connection) => connection.hasSent('LISTEN') && !silenced.has(connection)));

  expect(worker.logs).toEqual([expect.stringContaining('Could not listen for notifications (polling goes on)')]);
});

test('while LISTEN fails for 20 s it backs off and logs one line, and then notifications work again', async () => {
  const clock = controlClock(harness);
  const { proxy, dataSource } = await connectThroughProxy(harness);
  const cutEveryListen = (): void => void proxy.cutAfter('LISTEN').then(cutEveryListen);
  cutEveryListen();
  const startedAt = performance.now();
  const worker = await harness.worker(handlers, { dataSource, pollInterval: '1h' });
  const waiting = await enqueue();

  await clock.skipIdleTime(20_000, proxy);
  // The waits double from 100 ms, and from the seventh on each is 2.5 s or more. None is longer than 5 s.
  expect(listenErrors(worker)).toBeGreaterThan(6);
  expect(listenErrors(worker)).toBeLessThan(8 + (performance.now() - startedAt) / 2500);
  expect(worker.logs).toEqual([expect.stringContaining('Could not listen')]);
  proxy.heal();

  await harness.reaches(waiting, 'Succeeded');
  await until(() => proxy.count(sent('LISTEN')) === 1);
  const announced = await enqueue();
  await until(async () => {
    await harness.dataSource.query(`NOTIFY "outbox_${harness.schema}", 'default'`);
    return (await harness.get(announced))?.state === 'Succeeded';
  });
}, 120_000);

test('a cancel that was never heard reaches its handler when the listener reconnects', async () => {
  const { proxy, dataSource } = await connectThroughProxy(harness);
  const running = gate();
  const wait = handler(Ping, (_, { signal }) => (running.open(), aborted(signal)));
  // No renewal comes in time to find the request.
  const worker = await harness.worker([wait], { dataSource, lease: '1h' });
  await until(() => proxy.count(sent('LISTEN')) === 1);
  const id = await enqueue();
  await running.opened;

  await harness.host({ notifications: false }).queue('autocommit').cancel(id);
  proxy.cut(sent('LISTEN'));

  await harness.reaches(id, 'Cancelled');
  expect(listenErrors(worker)).toBeGreaterThan(0);
});
