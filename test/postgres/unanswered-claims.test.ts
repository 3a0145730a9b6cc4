import { Socket } from 'node:net';
import { defineMessage, defineThrottle, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { startProxy } from '../support/proxy';

const harness = useHarness();
const Task = defineMessage('task');
const Throttled = defineMessage('throttled', { throttle: defineThrottle('any', { concurrency: 5 }) });

/** A search for a lost claim passes over the backlog by its ids, which nothing else in these tests does. */
async function backlogReads(): Promise<number> {
  const [row] = await harness.dataSource.query(
    `SELECT idx_tup_read AS n FROM pg_stat_user_indexes WHERE schemaname = $1 AND indexrelname = 'pending_pkey'`,
    [harness.schema],
  );
  return Number(row.n);
}

describe.each([Task, Throttled])('a worker of $name resumes without reading the backlog', (type) => {
  async function idleWorker() {
    const proxy = await startProxy();
    harness.onCleanup(() => proxy.close());
    const sockets: Socket[] = [];
    const stream = () => sockets[sockets.push(new Socket()) - 1];
    const dataSource = await harness.connect({ url: proxy.url, applicationName: harness.schema, extra: { stream } });
    const queue = harness.host().queue('autocommit');
    await queue.enqueueMany(defineMessage('unhandled'), Array(3000).fill({ payload: 1 }));
    const options = { dataSource, pollInterval: '1h', notifications: false, lease: '1h' };
    const worker = await harness.worker([handler(type, () => undefined)], options);
    await worker.drain();
    const before = await backlogReads();

    async function resume() {
      const id = await queue.enqueue(type, 1);
      await until(async () => {
        await worker.drain().catch(() => undefined);
        return (await harness.get(id))!.state === 'Succeeded';
      });
      // A session reports what it has read when it ends.
      await worker.stop();
      await dataSource.destroy();
      const sessions = 'SELECT 1 FROM pg_stat_activity WHERE application_name = $1';
      await until(async () => (await harness.dataSource.query(sessions, [harness.schema])).length === 0);
      return (await backlogReads()) - before;
    }
    return { proxy, sockets, worker, resume };
  }

  test('after a claim that could not connect', async () => {
    const { proxy, sockets, worker, resume } = await idleWorker();
    proxy.refuse();
    proxy.cut();
    // A claim on a connection that the worker has yet to see closed would be sent, and so be in doubt.
    await Promise.all(sockets.map((socket) => socket.closed || new Promise((closed) => socket.once('close', closed))));
    await expect(worker.drain()).rejects.toThrow();
    proxy.heal();
    expect(await resume()).toBeLessThan(1000);
  });

  test('after a claim that the server refused', async () => {
    const { worker, resume } = await idleWorker();
    const rename = (from: string, to: string) =>
      harness.dataSource.query(`ALTER TABLE ${harness.table(from)} RENAME TO ${to}`);
    await rename('paused_stream', 'away');
    await expect(worker.drain().finally(() => rename('away', 'paused_stream'))).rejects.toThrow();
    expect(await resume()).toBeLessThan(1000);
  });
});
