import { setImmediate as nextTurn } from 'node:timers/promises';
import { defineMessage, handler, type MessagingOptions } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';
import { intercept } from '../support/worker-seam';

const t = useHarness();
const Plain = defineMessage<null>('plain');
const PURGE = 'purge finished messages';
const OFTEN = { retention: { sweepInterval: 20 } };

/** Starts a worker, and counts how often it purges. */
async function startCounted(options: Partial<MessagingOptions> = OFTEN, run: () => unknown = () => {}) {
  const host = t.host({ consumers: { default: {} }, handlers: [handler(Plain, run)], ...options });
  const counted = { host, purges: 0 };
  intercept('task', (proceed, { name }) => ((counted.purges += Number(name === PURGE)), proceed()), host);
  await host.start();
  return counted;
}

/** Finishes a message in each stream, and makes them old enough for any retention. */
async function addOldMessages(...streams: string[]) {
  const queue = t.host({ streams }).queue('autocommit');
  for (const stream of streams) await queue.cancel(await queue.enqueue(Plain, null, { stream }));
  await t.dataSource.query(`UPDATE ${t.table('outcome')} SET finished_at = '2001-01-01'`);
}

describe('a sweep', () => {
  test('is run by the oldest worker alone, and by the next once that has stopped', async () => {
    const [oldest, second, third] = [await startCounted(), await startCounted(), await startCounted()];
    const before = oldest.purges;
    await until(() => oldest.purges > before + 10);
    expect({ second: second.purges, third: third.purges }).toEqual({ second: 0, third: 0 });

    await oldest.host.stop();

    await until(() => second.purges > 10);
    expect(third.purges).toBe(0);
  });

  test('passes on when the heartbeat of its worker has lapsed', async () => {
    await startCounted({ ...OFTEN, instanceId: 'silent', lease: '1h' });
    const next = await startCounted();

    await t.dataSource.query(
      `UPDATE ${t.table('instance')} SET live_until = '2001-01-01' WHERE instance_id = 'silent'`,
    );

    await until(() => next.purges > 0);
  });

  test('passes on while its worker waits for a handler to finish', async () => {
    const [started, mayEnd] = [gate(), gate()];
    const oldest = await startCounted({ ...OFTEN, shutdownTimeout: '1h' }, () => (started.open(), mayEnd.opened));
    t.onCleanup(mayEnd.open);
    await oldest.host.queue('autocommit').enqueue(Plain, null);
    await started.opened;
    const next = await startCounted();

    void oldest.host.stop();

    await until(() => next.purges > 0);
  });

  test('is not left to a worker that has other streams or another retention', async () => {
    await startCounted();

    const elsewhere = await startCounted({ ...OFTEN, streams: ['other'], consumers: { other: {} } });
    const shorter = await startCounted({ retention: { ...OFTEN.retention, keepFor: '1d' } });

    await until(() => elsewhere.purges > 0 && shorter.purges > 0);
  });

  test('takes turns with another that never ends', async () => {
    intercept('task', (proceed, { name }) => (name === 'count finished messages' ? nextTurn(true) : proceed()));

    const worker = await startCounted();

    await until(() => worker.purges > 1);
  });
});

test('a drain that finds nothing to run still purges each stream', async () => {
  await addOldMessages('a', 'b');

  await t.host({ streams: ['a', 'b'], consumers: { a: {}, b: {} }, handlers: [handler(Plain, () => {})] }).drain();

  expect(await t.count('body')).toBe(0);
});

test('a stream whose purge fails does not hold up the others, and its error is logged', async () => {
  await addOldMessages('a', 'b');
  const host = t.host({ streams: ['a', 'b'], consumers: { a: {}, b: {} }, handlers: [handler(Plain, () => {})] });
  let failsNext = false;
  intercept('task', (proceed, { name }) => ((failsNext = name === PURGE), proceed()));
  intercept('transaction', (proceed) => {
    if (!failsNext) return proceed();
    failsNext = false;
    return Promise.reject(new Error('It broke'));
  });

  await host.start();

  await until(() => host.logs.some((line) => line.includes(`Could not ${PURGE}`)));
  expect(await t.count('body')).toBe(1);
});
