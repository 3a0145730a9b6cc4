import { DataSource, EntitySchema } from 'typeorm';
import { createMessaging, defineJob, job, type MessagingOptions } from 'typeorm-outbox';
import { startLocalPostgres, type LocalPostgres } from '../launcher';
import { until } from '../support/harness';
import { startProxy } from '../support/proxy';

const Order = new EntitySchema<{ id: number }>({ name: 'order', columns: { id: { type: 'int', primary: true } } });
const Ship = defineJob<number>('ship');
const cleanups: (() => unknown)[] = [];
let primary: LocalPostgres;
let standby: LocalPostgres;
let direct: DataSource;

async function connect(options: object) {
  const dataSource = await new DataSource({ type: 'postgres', entities: [Order], ...options }).initialize();
  cleanups.push(() => dataSource.destroy());
  return dataSource;
}

async function startWorker(options: MessagingOptions) {
  const logger = { warn: () => {}, error: () => {} };
  const worker = createMessaging({ consumers: { default: {} }, pollInterval: 50, logger, ...options });
  cleanups.push(() => worker.stop());
  await worker.start();
  return worker;
}

beforeEach(async () => {
  primary = await startLocalPostgres();
  cleanups.push(primary.stop);
  direct = await connect({ url: primary.url, synchronize: true });
  await createMessaging({ dataSource: direct }).migrate();
  standby = await startLocalPostgres({ standbyOf: primary.url });
  cleanups.push(standby.stop);
}, 120_000);

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}, 120_000);

test("a plain job's manager reads what was committed with the job, while the replica is behind", async () => {
  await (await connect({ url: standby.url })).query('SELECT pg_wal_replay_pause()');
  const dataSource = await connect({ replication: { master: { url: primary.url }, slaves: [{ url: standby.url }] } });
  const found: unknown[] = [];
  const ship = job(Ship, async (id, { manager }) => {
    found.push(
      await manager.countBy(Order, { id }),
      await manager.getRepository(Order).countBy({ id }),
      await manager.createQueryBuilder(Order, 'o').getCount(),
      await dataSource.manager.countBy(Order, { id }),
    );
    await manager.transaction((tx) => worker.jobs(tx).schedule(defineJob('next')));
  });
  const worker = await startWorker({ dataSource, handlers: [ship] });

  const id = await dataSource.transaction((tx) =>
    tx.insert(Order, { id: 7 }).then(() => worker.jobs(tx).schedule(Ship, 7)),
  );

  expect(await worker.admin.waitFor(id)).toBe('Succeeded');
  expect(found).toEqual([1, 1, 1, 0]);
});

test('a failover that leaves the old primary read-only fails no job, and repeats no write', async () => {
  await direct.query(`ALTER SYSTEM SET synchronous_standby_names = '*'`);
  await direct.query('SELECT pg_reload_conf()');
  await until(async () => (await direct.query(`SELECT FROM pg_stat_replication WHERE sync_state = 'sync'`)).length);
  const proxy = await startProxy(primary.url);
  cleanups.push(() => proxy.close());
  const dataSource = await connect({ url: proxy.url });
  const jobs = createMessaging({ dataSource: direct }).jobs('autocommit');
  await Promise.all(Array.from({ length: 200 }, (_, id) => jobs.schedule(Ship, id)));
  let isFenced = false;
  const ship = job(
    Ship,
    async (id, { manager }) => {
      await manager.insert(Order, { id });
      if (id !== 20 || isFenced) return;
      await direct.query('ALTER SYSTEM SET default_transaction_read_only = on');
      await direct.query('SELECT pg_reload_conf()');
      isFenced = true;
    },
    { transactional: true },
  );
  const worker = await startWorker({ dataSource, handlers: [ship] });
  await until(() => isFenced);
  const checks = async () => (await worker.health()).problems.map(({ message }) => message).join();
  await until(async () => (await checks()).includes('read-only'));
  // Transactions that began before the fence may still commit, and the standby must have those.
  await until(
    async () => (await direct.query('SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL')).length === 0,
  );

  await standby.promote();
  proxy.redirect(standby.url);

  const promoted = await connect({ url: standby.url });
  const { admin } = createMessaging({ dataSource: promoted });
  await until(async () => (await admin.count({ state: ['New', 'InProgress'] })) === 0);
  expect(await admin.count({ state: 'Succeeded' })).toBe(200);
  expect(await promoted.manager.count(Order)).toBe(200);
  await until(async () => (await worker.health()).healthy);
}, 120_000);
