import type { EntityManager } from 'typeorm';
import { defineMessage, handler, NoTransactionError, type HandlerContext } from 'typeorm-outbox';
import { useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';
import { useDeadlock } from './fixtures/deadlock';

const t = useHarness();
const ledger = useLedger(t);
const loseDeadlock = useDeadlock(t);
const Task = defineMessage('task');
const caught = (work: Promise<unknown>) => work.catch((error: unknown) => error);

const ENDS: Record<string, (tx: EntityManager) => Promise<unknown>> = {
  'a deadlock': (tx) => loseDeadlock(tx),
  DDL: (tx) => tx.query('DROP TABLE IF EXISTS no_such_table'),
  'DDL that fails': (tx) => caught(tx.query('DROP TABLE no_such_table')),
};

describe.each([1, 0])('with autocommit = %i', (autocommit) => {
  test.each(Object.keys(ENDS))('an enqueue after %s throws, and writes nothing', async (end) => {
    const dataSource = await t.connect({ poolSize: 1 });
    const web = t.host({ dataSource });
    await dataSource.query(`SET autocommit = ${autocommit}`);
    const refusal = await dataSource.transaction(async (tx) => {
      await ENDS[end]!(tx);
      await tx.query(`SELECT count(*) FROM ${t.table('body')}`);
      return caught(web.queue(tx).enqueue(Task, 1));
    });
    expect(refusal).toBeInstanceOf(NoTransactionError);
    expect(await t.count('body')).toBe(0);

    await dataSource.transaction((tx) => web.queue(tx).enqueue(Task, 2));
    expect(await t.count('body')).toBe(1);
  });
});

test('an enqueue that is queued behind the statement that loses a deadlock writes nothing', async () => {
  const web = t.host();
  let refusal: Promise<unknown> | undefined;
  await t.dataSource.transaction((tx) =>
    loseDeadlock(tx, () => void (refusal = caught(web.queue(tx).enqueue(Task, 1)))),
  );
  expect(await refusal).toBeInstanceOf(NoTransactionError);
  expect(await t.count('body')).toBe(0);
});

test('a transaction that had ended before the library first saw it is refused too', async () => {
  const dataSource = await t.connect();
  const refusal = await dataSource.transaction(async (tx) => {
    await ENDS.DDL!(tx);
    return caught(t.host({ dataSource }).queue(tx).enqueue(Task, 1));
  });
  expect(refusal).toBeInstanceOf(NoTransactionError);
  expect(await t.count('body')).toBe(0);
});

test('an error that leaves the transaction open does not keep an enqueue out', async () => {
  const web = t.host();
  await t.dataSource.transaction(async (tx) => {
    await caught(tx.query('SELECT * FROM no_such_table'));
    await web.queue(tx).enqueue(Task, 1);
  });
  expect(await t.count('pending')).toBe(1);
});

describe('an enqueue that fails after it has written a part', () => {
  beforeAll(() =>
    t.dataSource.query(`ALTER TABLE ${t.table('pending')} ADD CONSTRAINT c_${t.schema} CHECK (priority <> 13)`),
  );
  const unlucky = { payload: 1, priority: 13 };

  test.each([1, 2, 1500])('keeps the transaction from committing, with %i messages', async (count) => {
    const web = t.host();
    const committed = t.dataSource.transaction(async (tx) => {
      await ledger.add(tx, 10);
      await caught(web.queue(tx).enqueueMany(Task, [...Array(count - 1).fill({ payload: 1 }), unlucky]));
    });
    await expect(committed).rejects.toThrow('must be rolled back');
    expect(await t.count('body')).toBe(0);
    expect(await ledger.balance()).toBe(0);
  });

  test('is undone by the rollback of a savepoint, after which the transaction goes on', async () => {
    const web = t.host();
    await t.dataSource.transaction(async (tx) => {
      await caught(tx.transaction((inner) => web.queue(inner).enqueueMany(Task, [unlucky])));
      await web.queue(tx).enqueue(Task, 2);
    });
    expect(await t.count('body')).toBe(1);
    expect(await t.count('pending')).toBe(1);
  });

  test('from SQL leaves nothing, in a transaction or outside one', async () => {
    const send = (on: Pick<EntityManager, 'query'>) =>
      expect(on.query(`CALL ${t.table('send')}('task', '1', '{"priority": 13}', @id)`)).rejects.toThrow(/constraint/i);
    await send(t.dataSource);
    await t.dataSource.transaction((tx) => ledger.add(tx, 10).then(() => send(tx)));
    expect(await t.count('body')).toBe(0);
    expect(await ledger.balance()).toBe(10);
  });
});

describe('a transactional handler that swallows a deadlock', () => {
  async function run(afterwards: 'returns' | 'writes' | 'has a write queued') {
    const deposit = async (_: unknown, { manager, attempt }: HandlerContext) => {
      await ledger.add(manager, 10);
      if (attempt > 1) return;
      let queued: Promise<unknown> | undefined;
      await loseDeadlock(
        manager,
        () => void (afterwards === 'has a write queued' && (queued = caught(ledger.add(manager, 1)))),
      );
      await queued;
      if (afterwards === 'writes') await caught(ledger.add(manager, 1));
    };
    const worker = await t.worker([handler(Task, deposit, { transactional: true })]);
    return t.reaches(await worker.queue('autocommit').enqueue(Task, 1), 'Succeeded');
  }

  test.each(['returns', 'writes', 'has a write queued'] as const)('and %s is run again, whole', async (afterwards) => {
    expect(await run(afterwards)).toMatchObject({ attempts: 2 });
    expect(await ledger.balance()).toBe(10);
  });
});

test("the caller's LAST_INSERT_ID() outlasts whatever it enqueues and cancels", async () => {
  const web = t.host();
  await t.dataSource.transaction(async (tx) => {
    await tx.query('DO LAST_INSERT_ID(4711)');
    const id = await web.queue(tx).enqueue(Task, 1, { orderingKey: 'k' });
    await web.queue(tx).enqueueMany(
      Task,
      [1, 2].map((payload) => ({ payload, orderingKey: 'k' })),
    );
    await web.queue(tx).cancel(id);
    expect(Number((await tx.query('SELECT LAST_INSERT_ID() AS id'))[0].id)).toBe(4711);
  });
});
