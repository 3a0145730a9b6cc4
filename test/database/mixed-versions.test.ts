// An upgrade is: migrate, then deploy. So processes of the last release work through the migration, and after it beside
// today's. Today's workers leave throttled types and workflows to them, so only the release runs those here.
import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager } from 'typeorm';
import * as today from 'typeorm-outbox';
import { z } from 'zod';
import { catalogOf, versionOf } from '../support/catalog';
import { dialect } from '../support/database';
import { gate, uniqueName, until, useHarness } from '../support/harness';
import { builtReleases, loadRelease } from '../support/release';
import { installVersion, OLDER_VERSIONS, release, releasedHost } from '../support/release-hosts';

const harness = useHarness();
const consumers = { default: { maxConcurrentHandlers: 4 } };

/** An application with every kind of work, written against the last release. Its handlers add what they run to `seen`. */
function releasedApplication(schema: string) {
  const { defineMessage, handler, job } = release;
  const Ordered = defineMessage<number>('ordered');
  const Plain = defineMessage<number>('plain');
  const Keyed = defineMessage<number>('keyed');
  const Once = defineMessage<number>('once');
  const Batched = defineMessage<number>('batched');
  const Doomed = defineMessage<number>('doomed', { retry: { maxAttempts: 2 } });
  const Call = defineMessage<number>('call', { throttle: release.defineThrottle('partner', { concurrency: 2 }) });
  const Placed = release.defineEvent<number>('placed');
  const Double = release.defineJob('double', { schema: z.number(), result: z.number() });
  const Saga = release.defineWorkflow<number>('saga');
  const Go = release.defineSignal('go');
  const Report = release.defineJob('report');
  const seen: Record<string, number[]> = {};
  const see = (kind: string, n: number) => void (seen[kind] ??= []).push(n);
  const handlers = [
    ...[Ordered, Keyed, Once, Call].map((type) => handler(type, ({ payload }) => see(type.name, payload))),
    handler(Plain, ({ payload }) => see('plain', payload), { transactional: true }),
    release.batchHandler(Batched, (batch) => batch.forEach(({ payload }) => see('batched', payload)), {
      size: 5,
      wait: 10,
    }),
    handler(Doomed, () => Promise.reject(new Error('doomed'))),
    handler(Doomed.failed, ({ message }) => see('failed', message.payload)),
    handler(Placed.subscription('mail'), ({ payload }) => see('delivered', payload)),
    job(Double, (n) => n * 2),
    job(Report, () => see('report', 0)),
    release.workflow(Saga, async (n, flow) => {
      const doubled = await flow.run('double', Double, n);
      await flow.waitFor('go', Go);
      await flow.step('end', () => see('saga', doubled / 2));
    }),
    // Enough types that a claim reads the whole stream, as well as type by type.
    ...Array.from({ length: 10 }, (_, n) => handler(defineMessage(`unused.${n}`), () => {})),
  ];
  const errors: string[] = [];
  const logger = { warn() {}, error: (line: string) => errors.push(line) };
  const web = releasedHost(harness, { schema, logger });
  const worker = releasedHost(harness, { schema, logger, consumers, handlers });

  /** One business transaction, after which each kind of handler sees `n` once. */
  async function sendEachKind(tx: EntityManager, n: number): Promise<void> {
    const [queue, jobs] = [web.queue(tx), web.jobs(tx)];
    const ofTenant = { tenantId: n % 2 === 0 ? 'acme' : undefined };
    await queue.enqueue(Ordered, n, { orderingKey: 'k', priority: n % 3 });
    await queue.enqueue(Keyed, -1, { key: `k${n}`, ...ofTenant });
    await queue.enqueue(Keyed, n, { key: `k${n}`, onConflict: 'replace', ...ofTenant });
    await queue.enqueue(Once, n, { idempotencyKey: `i${n}`, ...ofTenant });
    // This also repeats the key of an earlier transaction, which may lie on the other side of the migration.
    const repeats = [n, Math.max(n - 2, n % 2)].map((m) => ({ payload: -1, idempotencyKey: `i${m}`, ...ofTenant }));
    await queue.enqueueMany(Once, repeats);
    for (const type of [Plain, Batched, Doomed, Call]) await queue.enqueue(type, n, ofTenant);
    await queue.cancel(await queue.enqueue(Plain, -1));
    await queue.publish(Placed, n);
    await jobs.signal(await jobs.schedule(Saga, n), Go);
  }

  /** Waits for all work to end, and expects that each handler has seen each number below `count` once. */
  async function expectEachOnce(count: number): Promise<void> {
    await until(async () => (await web.admin.count({ state: ['New', 'InProgress'] })) === 0);
    const numbers = Array.from({ length: count }, (_, n) => n);
    const kinds = ['ordered', 'keyed', 'once', 'call', 'plain', 'batched', 'failed', 'delivered', 'saga'];
    expect(seen.ordered).toEqual(numbers);
    for (const kind of kinds) expect({ [kind]: seen[kind]?.toSorted((a, b) => a - b) }).toEqual({ [kind]: numbers });
    expect(errors.filter((line) => !line.includes('doomed'))).toEqual([]);
  }

  return { web, worker, seen, Report, sendEachKind, expectEachOnce };
}

test.each(builtReleases(dialect))(
  "today's SQL for version $schemaVersion installs what $release does",
  async (built) => {
    const { dataSource } = harness;
    const schema = uniqueName();
    await loadRelease('.', built.release).createMessaging({ dataSource, schema }).migrate();

    const ours = await installVersion(dataSource, built.schemaVersion);

    expect(await catalogOf(dataSource, ours)).toEqual(await catalogOf(dataSource, schema));
  },
);

test("the release's migrate() and its migration leave version 3 as it is", async () => {
  await releasedHost(harness).migrate();
  const migrations = [release.messagingMigration({ to: 2, schema: harness.schema })];
  await (await harness.connect({ migrations, migrationsTableName: uniqueName() })).runMigrations();
  expect(await versionOf(harness.dataSource, harness.schema)).toBe(3);
});

test('processes of the release that start on version 3 do every kind of work, and so does its admin', async () => {
  const { web, worker, seen, Report, sendEachKind, expectEachOnce } = releasedApplication(harness.schema);
  await Promise.all([web.start(), worker.start()]);
  for (const n of [0, 1, 2]) await harness.dataSource.transaction((tx) => sendEachKind(tx, n));
  await expectEachOnce(3);

  const { admin } = web;
  await web.jobs('autocommit').upsertRecurring(Report, { id: 'yearly', cron: '0 0 1 1 *' });
  await web.jobs('autocommit').runRecurringNow('yearly');
  expect(await admin.retry({ state: 'Failed' })).toMatchObject({ changed: 3 });
  await until(() => seen.report && seen.failed!.length === 6);
  await worker.drain();

  expect(await web.health()).toMatchObject({ healthy: true });
  expect((await admin.overview()).totals.failed).toBe(3);
  expect(await admin.throttles.list()).toMatchObject([{ name: 'partner' }]);
  expect(await admin.subscriptions.list()).toMatchObject([{ type: 'placed/mail', live: true }]);
  expect(await admin.erase({ tenantId: 'acme' })).toMatchObject({ remaining: 0 });
  await admin.delete({ state: ['Succeeded', 'Failed', 'Cancelled'] });
  expect(await harness.count('body')).toBe(0);
});

test("a worker and a web host of the release work through the migration, and none of the web host's transactions fails", async () => {
  const schema = await installVersion(harness.dataSource, 2);
  const { worker, seen, sendEachKind, expectEachOnce } = releasedApplication(schema);
  await worker.start();
  const migrator = harness.host({ schema, dataSource: await harness.connect() });
  let sent = 0;
  let last = Infinity;
  async function sendTraffic() {
    for (; sent < last; sent++) {
      await harness.dataSource.transaction((tx) => sendEachKind(tx, sent));
      await sleep(20);
    }
  }
  async function migrate() {
    await until(() => seen.saga);
    await migrator.migrate();
  }

  await Promise.all([sendTraffic(), migrate().finally(() => (last = sent + 4))]);

  expect(await versionOf(harness.dataSource, schema)).toBe(3);
  await expectEachOnce(sent);
});

test.each(OLDER_VERSIONS)(
  'through an upgrade from version %i, both share a stream and its ordering keys, and each message runs once, in order',
  async (from) => {
    const KEYS = ['a', 'b', 'c', 'd'];
    const schema = await installVersion(harness.dataSource, from);
    const count = dialect === 'mssql' ? 8 : 30;
    const runs = Object.fromEntries(KEYS.map((key) => [key, [] as number[]]));
    const running = new Set<string>();
    const overlaps: string[] = [];
    const errors: string[] = [];
    // Each has two slots for the four keys, so neither can pass the gate alone.
    const bothRun = gate();
    const workers = new Set<unknown>();
    let isDeployed = false;
    const [old, current] = [release, today].map((library) => {
      const Step = library.defineMessage<{ key: string; n: number }>('step');
      const step = library.handler(Step, async ({ payload: { key, n } }) => {
        if (running.has(key)) overlaps.push(key);
        running.add(key);
        runs[key]!.push(n);
        if (isDeployed && workers.add(library).size === 2) bothRun.open();
        await (isDeployed ? bothRun.opened : new Promise(setImmediate));
        running.delete(key);
      });
      const host = library.createMessaging({
        dataSource: harness.dataSource,
        schema,
        instanceId: uniqueName(),
        pollInterval: 50,
        logger: { warn() {}, error: (line) => errors.push(line) },
        consumers: { default: { maxConcurrentHandlers: 2 } },
        handlers: [step],
      });
      harness.onCleanup(() => host.stop());
      const items = (n: number) => KEYS.map((key) => ({ payload: { key, n }, orderingKey: key, priority: n % 3 }));
      return { host, send: (n: number) => host.queue('autocommit').enqueueMany(Step, items(n)) };
    });
    await old!.host.start();

    const migration = current!.host.migrate();
    for (let n = 0; n < count / 2; n++) await old!.send(n);
    await migration;
    await current!.host.start();
    isDeployed = true;
    for (let n = count / 2; n < count; n++) await (n % 2 === 0 ? old : current)!.send(n);
    await until(async () => (await current!.host.admin.count({ state: 'Succeeded' })) === count * KEYS.length);

    expect(runs).toEqual(Object.fromEntries(KEYS.map((key) => [key, Array.from({ length: count }, (_, n) => n)])));
    expect({ overlaps, workers: workers.size, errors }).toEqual({ overlaps: [], workers: 2, errors: [] });
  },
);
