import type { DataSource, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { defineMessage, handler } from 'typeorm-outbox';
import { dialect } from '../support/database';
import { gate, until, useHarness, type TestHost } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const Deposit = defineMessage('deposit', { retry: { maxAttempts: 1 } });
const endingOf = (worker: TestHost) => until(() => worker.events.find((event) => 'duration' in event)?.type);
const onPostgres = dialect === 'postgres' ? test : test.skip;

async function runWith(subscriber: EntitySubscriberInterface, then = () => {}, options = {}) {
  const dataSource = await harness.connect();
  dataSource.subscribers.push(subscriber);
  return runOn(dataSource, then, options);
}

async function runOn(dataSource: DataSource, then = () => {}, options = {}) {
  const deposit = handler(Deposit, (_, { manager }) => ledger.add(manager, 10).then(then), { transactional: true });
  const id = await harness.host().queue('autocommit').enqueue(Deposit, 1);
  return { id, worker: await harness.worker([deposit], { dataSource, ...options }) };
}

/** Writes once, as `save` does: in a transaction of its own on the same runner. On SQL Server, TypeORM cannot. */
function audit() {
  let hasRun = false;
  return async ({ queryRunner }: { queryRunner: QueryRunner }) => {
    if (hasRun) return;
    hasRun = true;
    if (dialect === 'mssql') await ledger.add(queryRunner.manager, 1);
    else await queryRunner.manager.transaction((manager) => ledger.add(manager, 1));
  };
}

test.each(['beforeTransactionCommit', 'afterTransactionCommit'])('what %s writes is kept', async (hook) => {
  const { worker } = await runWith({ [hook]: audit() });
  expect(await endingOf(worker)).toBe('succeeded');
  expect(await ledger.balance()).toBe(11);
});

test('what afterTransactionRollback writes is kept', async () => {
  const { worker } = await runWith({ afterTransactionRollback: audit() }, () => {
    throw new Error('no');
  });
  expect(await endingOf(worker)).toBe('failed');
  expect(await ledger.balance()).toBe(1);
});

test('a hook that throws after the commit is reported, and the message has succeeded', async () => {
  const { worker, id } = await runWith({ afterTransactionCommit: () => Promise.reject(new Error('audit is down')) });
  expect(await endingOf(worker)).toBe('succeeded');
  expect(await ledger.balance()).toBe(10);
  expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', errors: [] });
  expect(worker.logs).toEqual([expect.stringContaining('audit is down')]);
});

test('a hook that hangs after the commit does not change the result', async () => {
  const { worker } = await runWith({ afterTransactionCommit: () => gate().opened }, undefined, { queryTimeout: '3s' });
  expect(await endingOf(worker)).toBe('succeeded');
  expect(await ledger.balance()).toBe(10);
});

test('a hook that throws before the commit fails the attempt, and nothing is written', async () => {
  const { worker, id } = await runWith({ beforeTransactionCommit: () => Promise.reject(new Error('vetoed')) });
  expect(await endingOf(worker)).toBe('failed');
  expect(await ledger.balance()).toBe(0);
  expect((await harness.get(id))!.error).toMatchObject({ message: 'vetoed' });
});

describe('if TypeORM commits in another way', () => {
  const ways: [string, (runner: QueryRunner) => Promise<unknown>][] = [
    ['COMMIT TRANSACTION', (runner) => runner.query('COMMIT TRANSACTION')],
    ['END', (runner) => runner.query('END')],
    ["the driver's client", async (runner) => (await runner.connect()).query('COMMIT')],
  ];

  onPostgres.each(ways)('through %s, the write lands exactly once', async (_, commit) => {
    const commitTransaction = jest.fn(async function (this: QueryRunner) {
      await this.broadcaster.broadcast('BeforeTransactionCommit');
      await commit(this);
      Object.assign(this, { isTransactionActive: false, transactionDepth: 0 });
      await this.broadcaster.broadcast('AfterTransactionCommit');
    });
    const dataSource = await harness.connect();
    const { driver } = dataSource;
    const createQueryRunner = driver.createQueryRunner.bind(driver);
    driver.createQueryRunner = (mode) => Object.assign(createQueryRunner(mode), { commitTransaction });

    const { worker, id } = await runOn(dataSource);

    expect(await endingOf(worker)).toBe('succeeded');
    expect(commitTransaction).toHaveBeenCalled();
    expect((await harness.get(id))!.state).toBe('Succeeded');
    expect(await ledger.balance()).toBe(10);
  });
});
