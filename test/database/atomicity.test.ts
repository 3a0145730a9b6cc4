import type { EntityManager } from 'typeorm';
import { DataSource } from 'typeorm';
import { defineMessage, handler, NoTransactionError } from 'typeorm-outbox';
import { z } from 'zod';
import { dataSourceOptions } from '../support/database';
import { gate, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const Ping = defineMessage<number>('ping');
const transaction = <T>(work: (tx: EntityManager) => Promise<T>) => harness.dataSource.transaction(work);
const fail = () => Promise.reject(new Error('undo'));
const outcomeOf = (promise: Promise<unknown>) => promise.catch((error) => error);

async function payloads() {
  const rows = await harness.dataSource.query(`SELECT payload FROM ${harness.table('message')}`);
  return rows.map((row: { payload: unknown }) => Number(row.payload)).sort();
}

describe('a message exists if and only if the transaction commits', () => {
  test('it commits with the business row, and its handler sees that row', async () => {
    const seen = gate<number>();
    const worker = await harness.worker([handler(Ping, async () => seen.open(await ledger.balance()))]);
    await transaction(async (tx) => {
      await worker.queue(tx).enqueue(Ping, 1);
      await ledger.add(tx, 10);
    });
    expect(await seen.opened).toBe(10);
  });

  test('a rollback leaves neither', async () => {
    const undone = transaction(async (tx) => {
      await ledger.add(tx, 10);
      await harness
        .host()
        .queue(tx)
        .enqueueMany(Ping, [{ payload: 1 }, { payload: 2 }]);
      await fail();
    });
    await expect(undone).rejects.toThrow('undo');
    expect(await ledger.balance()).toBe(0);
    expect(await harness.count('body')).toBe(0);
    expect(await harness.count('pending')).toBe(0);
  });

  test('a queue of a QueryRunner follows each of its transactions, and throws between them', async () => {
    const runner = harness.dataSource.createQueryRunner();
    const queue = harness.host().queue(runner);
    await expect(queue.enqueue(Ping, 0)).rejects.toThrow(NoTransactionError);
    await runner.startTransaction();
    await queue.enqueue(Ping, 1);
    await runner.rollbackTransaction();
    await expect(queue.enqueue(Ping, 2)).rejects.toThrow(NoTransactionError);
    await runner.startTransaction();
    await queue.enqueue(Ping, 3);
    await runner.commitTransaction();
    await expect(queue.enqueue(Ping, 4)).rejects.toThrow(NoTransactionError);
    await runner.release();
    await expect(queue.enqueue(Ping, 5)).rejects.toThrow(NoTransactionError);
    expect(await payloads()).toEqual([3]);
  });

  test('with no transaction it throws and names the fix', async () => {
    const web = harness.host();
    const escaped = await transaction(async (tx) => tx);
    for (const scope of [harness.dataSource.manager, escaped, undefined, harness.dataSource, 'auto', null]) {
      await expect(web.queue(scope as never).enqueue(Ping, 1)).rejects.toThrow(/dataSource\.transaction.*'autocommit'/);
    }
    expect(await payloads()).toEqual([]);
  });

  test("another DataSource's transaction is refused", async () => {
    const other = await harness.connect();
    await expect(other.transaction((tx) => harness.host().queue(tx).enqueue(Ping, 1))).rejects.toThrow(
      'another DataSource',
    );
  });

  test("'autocommit' outlives the rollback of a transaction around it", async () => {
    await outcomeOf(transaction(() => harness.host().queue('autocommit').enqueue(Ping, 1).then(fail)));
    expect(await payloads()).toEqual([1]);
  });

  test('an enqueue that was not awaited still goes with the commit', async () => {
    const Slow = defineMessage('slow', {
      schema: z.number().refine(() => new Promise((ok) => setImmediate(ok, true))),
    });
    const web = harness.host();
    await transaction(async (tx) => void web.queue(tx).enqueue(Slow, 1));
    expect(await payloads()).toEqual([1]);
  });

  test('a message that commits after a later one was handled is delivered too', async () => {
    const worker = await harness.worker([handler(Ping, () => undefined)]);
    const early = await transaction(async (tx) => {
      const id = await worker.queue(tx).enqueue(Ping, 1);
      await harness.reaches(await worker.queue('autocommit').enqueue(Ping, 2), 'Succeeded');
      return id;
    });
    expect(await harness.reaches(early, 'Succeeded')).toMatchObject({ attempts: 1 });
  });

  test("it needs no connection but the caller's", async () => {
    const dataSource = await harness.connect({ poolSize: 1 });
    const web = harness.host({ dataSource });
    await dataSource.transaction((tx) => Promise.all([1, 2, 3].map((n) => web.queue(tx).enqueue(Ping, n))));
    expect(await payloads()).toEqual([1, 2, 3]);
  });
});

describe('a slow arm beside one that rejects', () => {
  const ticks = async (count: number) => {
    for (let n = 0; n < count; n++) await undefined;
  };
  const moments = [0, 1, 2, 3, 5, 8, 13, 21, 34, 55];

  async function race(dataSource: DataSource, enqueue: (tx: EntityManager) => Promise<unknown>) {
    let arm!: Promise<unknown>;
    await outcomeOf(dataSource.transaction((tx) => Promise.all([fail(), (arm = outcomeOf(enqueue(tx)))])));
    return arm;
  }

  test('leaves no row, at whatever moment of the rollback it enqueues', async () => {
    const web = harness.host();
    for (const count of moments) {
      await race(harness.dataSource, (tx) => ticks(count).then(() => web.queue(tx).enqueue(Ping, count)));
    }
    const late = await race(harness.dataSource, (tx) =>
      tx.query('SELECT 1').then(() => web.queue(tx).enqueue(Ping, 99)),
    );
    expect(late).toBeInstanceOf(NoTransactionError);
    expect(await payloads()).toEqual([]);
  });

  test('leaves no row in the first transaction of a host made before its DataSource was initialised', async () => {
    const dataSource = new DataSource(dataSourceOptions());
    const web = harness.host({ dataSource });
    await dataSource.initialize();
    harness.onCleanup(() => dataSource.destroy());
    const late = await race(dataSource, (tx) => ticks(55).then(() => web.queue(tx).enqueue(Ping, 1)));
    expect(late).toBeInstanceOf(NoTransactionError);
    expect(await payloads()).toEqual([]);
  });

  test('leaves no row in the outer transaction, at whatever moment of a savepoint’s rollback it enqueues', async () => {
    const web = harness.host();
    await transaction(async (tx) => {
      for (const count of moments) {
        await race(tx as never, (inner) => ticks(count).then(() => web.queue(inner).enqueue(Ping, count)));
      }
      await web.queue(tx).enqueue(Ping, 100);
    });
    expect(await payloads()).toEqual([100]);
  });

  test.each(['before', 'after'])('is refused after its savepoint is gone, with a queue made %s', async (when) => {
    const web = harness.host();
    const rolledBack = gate();
    await transaction(async (tx) => {
      let arm!: Promise<unknown>;
      const savepoint = tx.transaction(async (inner) => {
        const early = web.queue(inner);
        arm = rolledBack.opened.then(() => (when === 'before' ? early : web.queue(inner)).enqueue(Ping, 1));
        await Promise.all([fail(), arm]);
      });
      await savepoint.catch(() => web.queue(tx).enqueue(Ping, 2));
      rolledBack.open();
      await expect(arm).rejects.toThrow(NoTransactionError);
    });
    expect(await payloads()).toEqual([2]);
  });
});

describe('savepoints', () => {
  test('one that is rolled back takes only its own messages, nested ones included', async () => {
    const web = harness.host();
    await transaction(async (tx) => {
      const queue = web.queue(tx);
      await queue.enqueue(Ping, 1);
      const undone = tx.transaction(async (inner) => {
        await queue.enqueue(Ping, 2);
        await inner.transaction((innermost) => web.queue(innermost).enqueue(Ping, 3));
        await fail();
      });
      await expect(undone).rejects.toThrow('undo');
      await tx.transaction((inner) => web.queue(inner).enqueue(Ping, 4));
      await queue.enqueue(Ping, 5);
    });
    expect(await payloads()).toEqual([1, 4, 5]);
  });

  test('one that is released goes with the outer rollback', async () => {
    const web = harness.host();
    await outcomeOf(transaction((tx) => tx.transaction((inner) => web.queue(inner).enqueue(Ping, 1)).then(fail)));
    expect(await payloads()).toEqual([]);
  });
});
