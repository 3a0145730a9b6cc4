import { randomUUID } from 'node:crypto';
import { createMessaging, defineMessage, handler } from 'typeorm-outbox';
import { uniqueName, until, useHarness } from '../support/harness';

const COUNT = 50_000;
const harness = useHarness();
const Work = defineMessage<number>('work');

test("with vacuum held back none of 50,000 messages is lost, and a vacuum restores the claim's cost", async () => {
  // A database of its own, since a snapshot holds back vacuum for all of one, and those of other tests would hold ours.
  const url = new URL(process.env.DATABASE_URL!);
  const database = uniqueName('bloat');
  url.pathname = database;
  await harness.dataSource.query(`CREATE DATABASE ${database}`);
  harness.onCleanup(() => harness.dataSource.query(`DROP DATABASE ${database} WITH (FORCE)`));
  const dataSource = await harness.connect({ url: url.href });
  const runs = new Uint8Array(COUNT);
  const messaging = createMessaging({
    dataSource,
    handlers: [handler(Work, ({ payload }) => runs[payload]!++)],
    consumers: { default: { maxConcurrentHandlers: 50, prefetch: 500 } },
  });
  await messaging.migrate();

  /** The pages that a claim reads to find one new message. The first claims of a connection also read the catalog. */
  const probe = dataSource.createQueryRunner();
  harness.onCleanup(() => probe.release());
  const claimCost = async (): Promise<number> => {
    const costs: number[] = [];
    for (let turn = 0; turn < 3; turn++) {
      await probe.startTransaction();
      await messaging.queue(probe).enqueue(Work, 0);
      const [row] = await probe.query(
        `EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON)
         SELECT * FROM outbox.claim_messages('default', '{work}', '{5}', 5, 5, $1, 'probe', 30000, 1000, NULL, NULL) WHERE id IS NOT NULL`,
        [randomUUID()],
      );
      await probe.rollbackTransaction();
      const { Plan: plan } = row['QUERY PLAN'][0];
      expect(plan['Actual Rows']).toBe(1);
      costs.push(plan['Shared Hit Blocks'] + plan['Shared Read Blocks']);
    }
    return Math.min(...costs);
  };
  const normal = await claimCost();

  const report = dataSource.createQueryRunner();
  harness.onCleanup(() => report.release());
  await report.startTransaction('REPEATABLE READ');
  await report.query('SELECT 1');
  const items = Array.from(runs, (_, payload) => ({ payload }));
  await messaging.queue('autocommit').enqueueMany(Work, items);
  await messaging.drain();
  await dataSource.query('VACUUM outbox.pending');

  expect(runs.findIndex((count) => count !== 1)).toBe(-1);
  expect(await dataSource.query('SELECT state, count(*)::integer FROM outbox.message GROUP BY state')).toEqual([
    { state: 'Succeeded', count: COUNT },
  ]);
  expect(await claimCost()).toBeGreaterThan(10 * normal);

  await report.commitTransaction();
  // A write that is open in another database can still delay what a vacuum may remove.
  await until(async () => {
    await dataSource.query('VACUUM outbox.pending');
    return (await claimCost()) < 2 * normal;
  }, "the claim's cost to return to normal");
}, 300_000);
