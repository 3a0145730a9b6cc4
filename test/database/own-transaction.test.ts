import type { EntityManager } from 'typeorm';
import { defineMessage, handler, type HandlerContext } from 'typeorm-outbox';
import { dialect } from '../support/database';
import { useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';
import { testExceptOnBabelfish } from '../support/sql-server';

const testNotices = testExceptOnBabelfish('it gives no notice of a transaction that ends in a batch');
const harness = useHarness();
const ledger = useLedger(harness);
const Deposit = defineMessage('deposit');
const Receipt = defineMessage('receipt');
const enqueue = () => harness.host().queue('autocommit').enqueue(Deposit, 1);

type Act = (manager: EntityManager) => Promise<unknown>;

/** SQL Server complains of a batch that changes the count of transactions, and applies it all the same. */
const raw =
  (...statements: string[]): Act =>
  async (manager) => {
    for (const sql of statements) await manager.query(sql).catch(() => undefined);
  };

const depositThen = (act: Act) =>
  handler(Deposit, (_, { manager }: HandlerContext) => ledger.add(manager, 10).then(() => act(manager)), {
    transactional: true,
  });

const andBeginAgain =
  (end: 'commitTransaction' | 'rollbackTransaction'): Act =>
  async ({ queryRunner }) => {
    await queryRunner![end]();
    await queryRunner!.startTransaction();
  };

// MySQL has no BEGIN TRANSACTION, so there that statement only fails.
const rollbacks: [string, Act][] = [
  ['BEGIN and ROLLBACK', raw('BEGIN TRANSACTION', 'ROLLBACK')],
  ['ROLLBACK and BEGIN in one text', raw(dialect === 'mysql' ? 'ROLLBACK AND CHAIN' : 'ROLLBACK; BEGIN TRANSACTION')],
  ["TypeORM's rollback and a new transaction", andBeginAgain('rollbackTransaction')],
];
const commits: [string, Act][] = [
  ['COMMIT', raw('COMMIT')],
  ["TypeORM's commit", ({ queryRunner }) => queryRunner!.commitTransaction()],
  ["TypeORM's commit and a new transaction", andBeginAgain('commitTransaction')],
  ['COMMIT, and then throws', (manager) => raw('COMMIT')(manager).then(() => Promise.reject(new Error('later')))],
];
if (dialect === 'postgres') {
  rollbacks.push(
    ['ABORT', raw('abort')],
    ['ROLLBACK AND CHAIN after a savepoint', raw('SAVEPOINT s', 'ROLLBACK AND CHAIN')],
    ["ROLLBACK on the driver's client", async ({ queryRunner }) => (await queryRunner!.connect()).query('ROLLBACK')],
  );
  commits.push(['BEGIN and END', raw('BEGIN', 'END')], ['COMMIT AND CHAIN', raw('COMMIT AND CHAIN')]);
}
if (dialect === 'mysql') {
  commits.push(
    ['a second BEGIN', raw('BEGIN')],
    ['COMMIT AND CHAIN', raw('COMMIT AND CHAIN')],
    ['DDL', raw('DROP TABLE IF EXISTS no_such_table')],
    ['DDL that fails', raw('DROP TABLE no_such_table')],
  );
}

test.each([
  ['ROLLBACK', 0],
  ['COMMIT', 10],
])('a handler that sends %s ends Failed, and no write lands twice', async (sql, balance) => {
  await harness.worker([depositThen(raw(sql))]);
  const { error } = await harness.reaches(await enqueue(), 'Failed');
  expect(error!.message).toContain('ended its transaction itself');
  expect(await ledger.balance()).toBe(balance);
});

testNotices.each(rollbacks)('a handler that rolls back with %s is never acknowledged', async (_, act) => {
  await harness.worker([depositThen(act)]);
  const { error, attempts } = await harness.reaches(await enqueue(), 'Failed');
  expect({ attempts, balance: await ledger.balance() }).toEqual({ attempts: 3, balance: 0 });
  expect(error!.message).toMatch(/ended its transaction itself.*rolled back/);
});

testNotices('what a handler writes after its own rollback is refused, and does not autocommit', async () => {
  await harness.worker([depositThen((manager) => raw('ROLLBACK')(manager).then(() => ledger.add(manager, 1)))]);
  await harness.reaches(await enqueue(), 'Failed');
  expect(await ledger.balance()).toBe(0);
});

test.each(commits)('a handler that commits with %s fails at once, so its write lands once', async (_, act) => {
  await harness.worker([depositThen(act)]);
  const { error, attempts } = await harness.reaches(await enqueue(), 'Failed');
  expect({ attempts, balance: await ledger.balance() }).toEqual({ attempts: 1, balance: 10 });
  expect(error!.message).toMatch(/ended its transaction itself.*committed/);
});

test('a savepoint in plain SQL does not count as the end', async () => {
  const savepoint =
    dialect !== 'mssql' ? ['SAVEPOINT s', 'rollback work to s'] : ['SAVE TRANSACTION s', 'ROLLBACK TRANSACTION s'];
  await harness.worker([depositThen(raw(...savepoint))]);
  expect(await harness.reaches(await enqueue(), 'Succeeded')).toMatchObject({ attempts: 1 });
  expect(await ledger.balance()).toBe(10);
});

test('a handler that leaves a BEGIN open is Succeeded only with its write', async () => {
  await harness.worker([depositThen(raw('BEGIN TRANSACTION'))]);
  const state = await harness.host().admin.waitFor(await enqueue());
  expect(await ledger.balance()).toBe(state === 'Succeeded' ? 10 : 0);
});

test('a handler that releases its runner leaves no open transaction in the pool', async () => {
  const dataSource = await harness.connect({ poolSize: 2 });
  const worker = await harness.worker([depositThen(({ queryRunner }) => queryRunner!.release())], { dataSource });
  expect(await harness.reaches(await enqueue(), 'Succeeded')).toMatchObject({ attempts: 1 });
  for (let n = 0; n < 10; n++) await worker.queue('autocommit').enqueue(Receipt, n);
  expect(await harness.count('body', `type = 'receipt'`)).toBe(10);
  expect(await ledger.balance()).toBe(10);
});

test.each(['commitTransaction', 'rollbackTransaction'] as const)(
  'a transaction that a handler begins after %s keeps no connection of the pool',
  async (end) => {
    const dataSource = await harness.connect({ poolSize: 2 });
    await harness.worker([depositThen(andBeginAgain(end))], { dataSource });
    for (let n = 0; n < 3; n++) {
      const { error } = await harness.reaches(await enqueue(), 'Failed');
      expect(error!.message).toContain('ended its transaction itself');
    }
  },
);

test('the dispatcher rejects when a handler has rolled back', async () => {
  const { dispatcher } = harness.host({ handlers: [depositThen(raw('BEGIN TRANSACTION', 'ROLLBACK'))] });
  await expect(dispatcher.send(Deposit, 1)).rejects.toThrow('ended its transaction itself');
});

testNotices.each(['ROLLBACK', 'COMMIT'])("an enqueue after a caller's %s in plain SQL writes nothing", async (sql) => {
  let refusal: unknown;
  const transaction = harness.dataSource.transaction(async (tx) => {
    await raw(sql)(tx);
    refusal = await harness
      .host()
      .queue(tx)
      .enqueue(Receipt, 1)
      .catch((error: unknown) => error);
  });
  await transaction.catch(() => undefined);
  expect(refusal).toMatchObject({ name: 'NoTransactionError' });
  expect(await harness.count('body')).toBe(0);
});
