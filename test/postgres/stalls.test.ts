import { defineJob, defineMessage, handler, job } from 'typeorm-outbox';
import { gate, until, useHarness, type TestHost } from '../support/harness';
import { interceptingClient, STATEMENT } from '../support/postgres-statements';

const harness = useHarness();
const Once = defineMessage('once', { retry: { maxAttempts: 1 } });
const Task = defineMessage('task');
const enqueue = (type = Task, stream = 'default') =>
  harness
    .host({ streams: [stream] })
    .queue('autocommit')
    .enqueue(type, 1, { stream });
const errorsOf = (worker: TestHost, operation: string) =>
  worker.events.filter((event) => event.type === 'error' && event.operation === operation).length;

/** Runs a statement in a transaction, and resolves with the function that ends it. */
async function hold(sql: string) {
  const runner = harness.dataSource.createQueryRunner();
  await runner.startTransaction();
  await runner.query(sql);
  const end = async () => runner.isReleased || (await runner.rollbackTransaction().then(() => runner.release()));
  harness.onCleanup(end);
  return end;
}

/** A handler that waits for the test. */
function blocking() {
  const [running, resume] = [gate(), gate()];
  harness.onCleanup(resume.open);
  return { run: () => (running.open(), resume.opened), running: running.opened, resume: resume.open };
}

test('a worker does not claim anew a message whose result it has yet to write', async () => {
  const rename = (from: string, to: string) =>
    harness.dataSource.query(`ALTER FUNCTION ${harness.table(from)} RENAME TO ${to}`);
  const { run, running, resume } = blocking();
  const worker = await harness.worker([handler(Once, run)], { lease: '3s', pollInterval: '1h' });
  const id = await enqueue(Once);
  await running;
  // The end of an outage, where the claim is the first to get through.
  for (const name of ['heartbeat', 'acknowledge']) await rename(name, `${name}_away`);
  try {
    resume();
    await until(async () => (await harness.get(id))!.state !== 'InProgress');
    // Wakes the consumer, now that the lease is over.
    await enqueue();
    const failures = errorsOf(worker, 'renew leases');
    await until(() => errorsOf(worker, 'renew leases') > failures + 1);
  } finally {
    for (const name of ['heartbeat', 'acknowledge']) await rename(`${name}_away`, name);
  }
  await until(async () => (await harness.count('outcome')) === 1);
  expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
});

test('a running message that stays locked beyond its lease does not keep the worker from others', async () => {
  const { run, running } = blocking();
  await harness.worker([handler(Once, run), handler(Task, () => undefined)], { lease: '1s' });
  const id = await enqueue(Once);
  await running;
  await hold(`SELECT FROM ${harness.table('pending')} FOR UPDATE`);
  await harness.reaches(id, 'New');
  expect(await harness.reaches(await enqueue(), 'Succeeded')).toMatchObject({ attempts: 1 });
});

test('a claim that outlasts queryTimeout on the server takes nothing', async () => {
  const id = await enqueue(Once);
  const unlock = await hold(`LOCK ${harness.table('body')}`);
  const options = { queryTimeout: '2s', lease: '2s', retention: 0 };
  const worker = await harness.worker([handler(Once, () => undefined)], options);
  await until(() => errorsOf(worker, 'claim messages') > 1);
  await unlock();
  await until(async () => (await harness.count('outcome')) === 1);
  expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
});

test('under a stricter default isolation, a worker that freezes in a renewal still loses its messages', async () => {
  const [frozen, thawed] = [gate(), gate()];
  const renewing = new WeakSet<object>();
  let freezesAtNextRenewal = false;
  // The renewal reaches the server, and nothing that would follow it does, such as a COMMIT.
  const Client = interceptingClient(({ text }, connection) => {
    if (renewing.has(connection)) {
      frozen.open();
      return thawed.opened;
    }
    if (freezesAtNextRenewal && text.includes(STATEMENT.renewLeases)) renewing.add(connection);
    return undefined;
  });
  const dataSource = await harness.connect({
    extra: { Client, options: '-c default_transaction_isolation=serializable' },
  });
  const { run, running } = blocking();
  const consumers = { default: { maxConcurrentHandlers: 1 } };
  await harness.worker([handler(Task, run)], { dataSource, consumers, lease: '1s' });
  const id = await enqueue();
  await running;

  freezesAtNextRenewal = true;
  harness.onCleanup(thawed.open);
  await frozen.opened;

  await harness.worker([handler(Task, () => undefined)]);
  expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 2 });
});

test('idle consumers do not pass the places of two capped jobs back and forth for ever', async () => {
  const [First, Second] = ['first', 'second'].map((name) => defineJob(name, { maxConcurrency: 1 }));
  let first = blocking();
  const worker = await harness.worker([job(First!, () => first.run()), job(Second!, () => undefined)], {
    streams: ['other'],
    consumers: { default: {}, other: {} },
    // Only the hosts of this process wake it, and they do so at once.
    pollInterval: '1h',
    notifications: false,
  });
  const blockedClaims = (count: number) =>
    until(async () => {
      const sql = 'SELECT FROM pg_locks WHERE relation = $1::regclass AND NOT granted';
      return (await harness.dataSource.query(sql, [harness.table('paused_stream')])).length === count;
    });
  await worker.drain();

  // A swap can also end by luck, so one round shows little.
  for (let round = 0; round < 20; round++, first = blocking()) {
    await harness.host().jobs('autocommit').schedule(First!, undefined);
    await first.running;

    // Each consumer comes to be in a claim with the place of one job.
    const unlock = await hold(`LOCK ${harness.table('paused_stream')}`);
    await enqueue(Task, 'other');
    await blockedClaims(1);
    first.resume();
    await blockedClaims(2);
    await unlock();

    let isIdle = false;
    void worker.drain().then(() => (isIdle = true));
    expect(await until(() => isIdle)).toBe(true);
  }
});

test("drain waits for an occurrence that the host's own poll is writing", async () => {
  const run = jest.fn();
  const worker = await harness.worker([job(defineJob('yearly'), run, { recurring: [{ cron: '@yearly' }] })]);
  const release = await hold(`LOCK ${harness.table('body')} IN SHARE MODE`);
  await harness.dataSource.query(`UPDATE ${harness.table('schedule')} SET next_run_at = '2020-01-01'`);
  const waiting = 'SELECT FROM pg_locks WHERE relation = $1::regclass AND NOT granted';
  await until(async () => (await harness.dataSource.query(waiting, [harness.table('body')])).length > 0);

  const runsWhenDrained = worker.drain().then(() => run.mock.calls.length);
  // A drain that passes over the schedule needs one claim.
  const claims = new Set<unknown>();
  await until(() => claims.add(worker.status()!.consumers[0]!.lastClaimAt).size > 4);
  await release();

  expect(await runsWhenDrained).toBe(1);
});

test('a message is not recovered while the statement that holds its ack and COMMIT waits', async () => {
  const effects = harness.table('effect');
  await harness.dataSource.query(`CREATE TABLE ${effects} (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`);
  // The handler's COMMIT has to wait and see whether this duplicate commits.
  const release = await hold(`INSERT INTO ${effects} VALUES (1)`);
  const write = handler(
    Task,
    async (_, { manager }) => {
      await harness.dataSource.query(`UPDATE ${harness.table('pending')} SET lease_until = '2001-01-01'`);
      await manager.query(`INSERT INTO ${effects} VALUES (1)`);
    },
    { transactional: true },
  );
  const consumers = { default: { maxConcurrentHandlers: 1 } };
  const first = await harness.worker([write], { consumers, lease: '1h', instanceId: 'same', notifications: false });
  const id = await enqueue();
  const waiting = `SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE $1`;
  await until(async () => (await harness.dataSource.query(waiting, [`%${id}%; COMMIT`])).length > 0);

  const again = jest.fn();
  const second = await harness.worker([handler(Task, again)], { instanceId: 'same' });
  await second.drain();
  await release();
  await first.drain();
  await second.drain();

  expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1, errors: [] });
  expect({ reruns: again.mock.calls.length, effects: await harness.count('effect') }).toEqual({
    reruns: 0,
    effects: 1,
  });
});
