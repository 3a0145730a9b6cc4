import { Socket } from 'node:net';
import type { Pool } from 'pg';
import type { DataSource } from 'typeorm';
import { defineMessage, handler } from 'typeorm-outbox';
import { uniqueName, until, useHarness } from '../support/harness';
import { COMMIT, sent } from '../support/proxy';
import { connectThroughProxy } from './fixtures/proxied';

const harness = useHarness();
const Work = defineMessage<null>('work');
const Echo = defineMessage<null>('echo');
const transactional = { transactional: true };
const READY_FOR_QUERY = 'Z\0\0\0\x05I';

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
    const errors = () => worker.events.flatMap((event) => (event.type === 'retrying' ? event.error.message : []));
    await until(() => errors().length >= 4);
    expect(errors()).toEqual(Array(4).fill('the first error'));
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

test('a connection that the server ends just as the pool hands it out does not end the worker', async () => {
  const applicationName = uniqueName('doomed');
  let isArmed = false;
  // The end of the login is held back until the server's goodbye comes, so that the driver reads both at once.
  class DoomedSocket extends Socket {
    private held?: Buffer;

    override emit(event: string, ...args: Buffer[]): boolean {
      const chunk = args[0]!;
      if (event !== 'data') return super.emit(event, ...args);
      if (this.held) return super.emit(event, Buffer.concat([this.held, chunk]));
      if (!isArmed || !chunk.includes(READY_FOR_QUERY)) return super.emit(event, chunk);
      [isArmed, this.held] = [false, chunk];
      const sql = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND query = ''`;
      void harness.dataSource.query(sql, [applicationName]);
      return true;
    }
  }
  const dataSource = await harness.connect({ applicationName });
  const worker = await harness.worker([handler(Work, () => undefined, transactional)], { dataSource });
  await worker.drain();
  const { master: pool } = dataSource.driver as unknown as { master: Pool };
  const idle = await Promise.all(Array.from({ length: pool.totalCount }, () => pool.connect()));
  for (const client of idle) client.release(true);

  // Only the next connection of the application's pool is struck, and none of the worker's own.
  pool.options.stream = () => new DoomedSocket();
  isArmed = true;
  const id = await enqueue();

  await harness.reaches(id, 'Succeeded');
  expect(isArmed).toBe(false);
  await until(() => borrowed(dataSource) === 0);
});
