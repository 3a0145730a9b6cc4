import { defineMessage, handler, job, type HandlerContext } from 'typeorm-outbox';
import { Chained, Deposit } from '../database/fixtures/crash-contracts';
import { startChild } from '../support/child';
import { gate, uniqueName, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const Task = defineMessage('task');
const sql = (text: string) => harness.dataSource.query(text);
const crashWorker = require.resolve('../database/fixtures/crash-worker');

test('a commit wakes a worker in another process that would not poll for an hour', async () => {
  await startChild(harness, crashWorker, { pollInterval: '1h' }).says('started');
  const web = harness.host();
  for (let n = 0; n < 4; n++) {
    const id = await harness.dataSource.transaction((tx) => web.queue(tx).enqueue(defineMessage('work'), 'quick'));
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  }
});

test('polling alone delivers, and stop() closes every connection of the worker', async () => {
  const name = uniqueName();
  const dataSource = await harness.connect({ applicationName: name });
  const worker = await harness.worker([handler(Task, () => undefined)], { dataSource });
  await harness.reaches(await harness.host({ notifications: false }).queue('autocommit').enqueue(Task, 1), 'Succeeded');
  const connections = async () => (await sql(`SELECT FROM pg_stat_activity WHERE application_name = '${name}'`)).length;
  expect(await connections()).toBeGreaterThan(2);
  await worker.stop();
  await dataSource.destroy();
  await until(async () => (await connections()) === 0);
});

test.each([
  ['before its ack', () => harness.host().queue('autocommit').enqueue(Deposit, 'freeze'), 1],
  ['between its ack and COMMIT', () => harness.host().jobs('autocommit').schedule(Chained), 2],
])('a worker frozen %s loses the row, and commits nothing when it thaws', async (_, start, messages) => {
  const id = await start();
  const frozen = startChild(harness, crashWorker, { lease: '2s' });
  await frozen.says('committing');
  const deposit = (_: unknown, { manager }: HandlerContext) => ledger.add(manager, 1);
  await harness.worker([
    handler(Deposit, deposit, { transactional: true }),
    job(Chained, deposit, { transactional: true }),
  ]);
  expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 2 });
  frozen.signal('SIGCONT');
  await until(() => frozen.output().includes('no longer claimed'));
  expect(await ledger.balance()).toBe(1);
  expect(await harness.count('message')).toBe(messages);
});

test('a failed statement that a transactional handler swallows fails the attempt', async () => {
  const swallow = handler(Task, (_, { manager }) => manager.query('SELECT 1 / 0').catch(() => 0), {
    transactional: true,
  });
  const worker = await harness.worker([swallow]);
  const { error } = await harness.reaches(await worker.queue('autocommit').enqueue(Task, 1), 'Failed');
  expect(error!.message).toContain('transaction is aborted');
});

describe('where the default level is SERIALIZABLE', () => {
  const connect = () => harness.connect({ extra: { options: '-c default_transaction_isolation=serializable' } });

  test('callers and workers do not conflict, even when a lease is renewed during a transaction', async () => {
    const dataSource = await connect();
    const renewed = gate();
    const run = handler(Task, (_, { manager }) => ledger.add(manager, 1).then(() => renewed.opened), {
      transactional: true,
    });
    const options = { dataSource, lease: '3s', consumers: { default: { maxConcurrentHandlers: 2 } } };
    const workers = [await harness.worker([run], options), await harness.worker([run], options)];
    const enqueue = () => dataSource.transaction((tx) => workers[0]!.queue(tx).enqueue(Task, 1));
    await Promise.all(Array.from({ length: 40 }, enqueue));
    const since = Date.now();
    await until(() => workers.every((worker) => +worker.status()!.leasesRenewedAt! > since + 500));
    renewed.open();
    await until(async () => (await harness.count('message', `state = 'Succeeded'`)) === 40);
    expect(await ledger.balance()).toBe(40);
    expect(await harness.count('attempt_error')).toBe(0);
  });

  test('racing autocommit enqueues of one key all get its id', async () => {
    const queue = harness.host({ dataSource: await connect() }).queue('autocommit');
    const ids = await Promise.all(Array.from({ length: 40 }, () => queue.enqueue(Task, 1, { key: 'k' })));
    expect(new Set(ids).size).toBe(1);
  });
});

test('a role with the documented grants enqueues, and can read no payload', async () => {
  const [role, s] = [uniqueName('web'), `"${harness.schema}"`];
  await sql(`CREATE ROLE ${role}; GRANT ${role} TO CURRENT_USER`);
  harness.onCleanup(() => sql(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
  const dataSource = await harness.connect({ extra: { options: `-c role=${role}` } });
  const web = harness.host({ dataSource });
  const enqueue = (options = {}) => dataSource.transaction((tx) => web.queue(tx).enqueue(Task, 1, options));

  await sql(`GRANT USAGE ON SCHEMA ${s} TO ${role}; GRANT INSERT ON ${s}.body, ${s}.pending TO ${role}`);
  expect(await harness.get(await enqueue({ delay: '1h' }))).toMatchObject({ state: 'New' });
  await sql(`GRANT INSERT ON ${s}.nudge TO ${role}; GRANT USAGE ON SEQUENCE ${s}.position TO ${role}`);
  await enqueue({ orderingKey: 'o' });
  await expect(dataSource.query(`SELECT payload FROM ${s}.message`)).rejects.toThrow('permission denied');
  await sql(`GRANT SELECT, UPDATE ON ${s}.pending TO ${role}`);
  await sql(`GRANT SELECT (id, metadata, extras), UPDATE ON ${s}.body TO ${role}`);
  expect(await enqueue({ key: 'k' })).toBe(await enqueue({ key: 'k', onConflict: 'replace' }));
  await expect(dataSource.query(`SELECT payload FROM ${s}.body`)).rejects.toThrow('permission denied');
});

test('a role with the documented grants consumes', async () => {
  const [role, s] = [uniqueName('worker'), `"${harness.schema}"`];
  await sql(`CREATE ROLE ${role}; GRANT ${role} TO CURRENT_USER; GRANT USAGE ON SCHEMA ${s} TO ${role};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${s} TO ${role};
    GRANT USAGE ON ALL SEQUENCES IN SCHEMA ${s} TO ${role}`);
  harness.onCleanup(() => sql(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
  const dataSource = await harness.connect({ extra: { options: `-c role=${role}` } });
  const flaky = handler(Task, (_, { attempt }) => attempt > 1 || Promise.reject(new Error()));
  const worker = await harness.worker([flaky], { dataSource });
  await harness.reaches(await worker.queue('autocommit').enqueue(Task, 1, { orderingKey: 'o' }), 'Succeeded');
  expect(worker.events.filter(({ type }) => type === 'error')).toEqual([]);
});
