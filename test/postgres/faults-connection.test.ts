import type { Pool } from 'pg';
import type { DataSource } from 'typeorm';
import { defineMessage, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { COMMIT, sent } from '../support/proxy';
import { connectThroughProxy } from './fixtures/proxied';

const harness = useHarness();
const Work = defineMessage<null>('work');
const Echo = defineMessage<null>('echo');
const transactional = { transactional: true };

const enqueue = () => harness.host().queue('autocommit').enqueue(Work, null);
const echoes = () => harness.count('body', `type = 'echo'`);

function borrowed(dataSource: DataSource): number {
  const pool = (dataSource.driver as unknown as { master: Pool }).master;
  return pool.totalCount - pool.idleCount + pool.waitingCount;
}

describe("when a handler's connection ends mid-transaction", () => {
  test.each(['before', 'during'])('%s the rollback, the first error is kept and no connection leaks', async (when) => {
    const { proxy, dataSource } = await connectThroughProxy(harness, { poolSize: 2 });
    const id = await enqueue();
    const work = handler(
      Work,
      async (_, { attempt, queue }) => {
        await queue.enqueue(Echo, null);
        if (attempt > 4) return;
        if (when === 'before') proxy.cut(sent('START TRANSACTION'));
        else void proxy.cutAfter('ROLLBACK');
        throw new RangeError('the first error');
      },
      transactional,
    );
    const worker = await harness.worker([work], { dataSource, retry: { maxAttempts: 5, baseDelay: 0 } });

    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 5 });
    const errors = worker.events.flatMap((event) => (event.type === 'retrying' ? event.error.message : []));
    expect(errors).toEqual(Array(4).fill('the first error'));
    expect(await echoes()).toBe(1);
    await until(() => borrowed(dataSource) === 0);
  });

  test('a handler that returns all the same is not acknowledged', async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const id = await enqueue();
    const work = handler(
      Work,
      async (_, { attempt, queue, manager }) => {
        await queue.enqueue(Echo, null);
        if (attempt > 1) return;
        proxy.cut(sent('START TRANSACTION'));
        await until(() => manager.queryRunner!.isReleased);
      },
      transactional,
    );
    await harness.worker([work], { dataSource });

    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 2 });
    expect(await echoes()).toBe(1);
  });

  test.each(['cutAfter', 'dropAfter'] as const)('a COMMIT whose reply is lost (%s) counts once', async (fault) => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const id = await enqueue();
    const sprung = proxy[fault](COMMIT);
    const run = jest.fn((_, { queue }) => queue.enqueue(Echo, null));
    const worker = await harness.worker([handler(Work, run, transactional)], { dataSource, queryTimeout: '3s' });

    await sprung;
    await until(() => worker.events.some((event) => 'duration' in event));
    expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
    expect(run).toHaveBeenCalledTimes(1);
    expect(await echoes()).toBe(1);
    await until(() => borrowed(dataSource) === 0);
  });
});

test("when a caller's connection ends mid-transaction, its own error is kept and nothing is stored", async () => {
  const { proxy, dataSource } = await connectThroughProxy(harness, { poolSize: 1 });
  const web = harness.host({ dataSource });

  const transaction = dataSource.transaction(async (tx) => {
    await web.queue(tx).enqueue(Echo, null);
    proxy.cut();
    await expect(web.queue(tx).enqueue(Echo, null)).rejects.toThrow();
    throw new RangeError('the first error');
  });

  await expect(transaction).rejects.toThrow('the first error');
  expect(await echoes()).toBe(0);
  await dataSource.transaction((tx) => web.queue(tx).enqueue(Echo, null));
  expect(await echoes()).toBe(1);
});
