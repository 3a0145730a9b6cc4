import { randomUUID } from 'node:crypto';
import { ConfigurationError, defineMessage, handler } from 'typeorm-outbox';
import { MessagePurge } from '../../lib/storage/purge';
import { dialectOf } from '../../lib/messaging/dialects';
import { SCHEMA_VERSION } from '../../lib/storage/schema-version';
import { transactionOn } from '../../lib/typeorm/open-transaction';
import { gate, uniqueName, until } from '../support/harness';
import { onBabelfish, testExceptOnBabelfish, testLocking } from '../support/sql-server';
import { interceptStatements } from '../support/sql-server-statements';
import { ERROR, idsOf, newMessage, settlement, useStore } from '../support/store';

const kit = useStore();
const t = kit.harness;
const Ping = defineMessage<number>('ping');

/** Points the kit at a new database. The launcher's own always has snapshots on. */
async function useDatabase(snapshots: 'ON' | 'OFF') {
  const database = uniqueName('outbox');
  await t.dataSource.query(`CREATE DATABASE ${database}`);
  t.onCleanup(async () => {
    await t.dataSource
      .query(`ALTER DATABASE ${database} SET SINGLE_USER WITH ROLLBACK IMMEDIATE`)
      .catch(() => undefined);
    await t.dataSource.query(`DROP DATABASE ${database}`);
  });
  await t.dataSource.query(`ALTER DATABASE ${database} SET READ_COMMITTED_SNAPSHOT ${snapshots}`);
  const dataSource = await t.connect({ database });
  kit.store = dialectOf('mssql').createStore(dataSource, t.schema);
  await kit.store.schema.migrate(SCHEMA_VERSION);
  kit.worker = await kit.open();
  const runner = dataSource.createQueryRunner();
  await runner.startTransaction();
  t.onCleanup(() => runner.isTransactionActive && runner.rollbackTransaction());
  return { ...transactionOn(runner), runner };
}

describe.each(['ON', 'OFF'] as const)('with read-committed snapshot %s', (snapshots) => {
  testLocking('two workers pass over a locked row and an uncommitted one, and claim nothing twice', async () => {
    const caller = await useDatabase(snapshots);
    const [locked, ...free] = await kit.add({ key: 'k' }, ...Array.from({ length: 40 }, () => ({})));
    const [, uncommitted] = await kit.store.enqueue(caller, [newMessage({ key: 'k' }), newMessage()]);
    const workers = [kit.worker, await kit.open({ instanceId: 'two' })];

    const taken: string[] = [];
    while (taken.length < free.length) {
      taken.push(...idsOf((await Promise.all(workers.map((worker) => kit.take({ limit: 7 }, worker)))).flat()));
    }
    expect(taken.sort()).toEqual(free.sort());

    await caller.runner.commitTransaction();
    expect(idsOf(await kit.take())).toEqual([locked, uncommitted]);
  });

  testLocking('a renewal tells a locked claim from a lost one, without waiting', async () => {
    const caller = await useDatabase(snapshots);
    const claims = [await kit.running(), await kit.running(), await kit.running()];
    await kit.worker.settle([settlement(claims[0]!)], caller);
    await kit.worker.settle([settlement(claims[1]!)]);
    expect(await kit.worker.heartbeat(claims)).toMatchObject({ skipped: [0], lost: [1] });
  });

  testLocking('an operator reads and changes one message without waiting for an open enqueue of another', async () => {
    const caller = await useDatabase(snapshots);
    const [id] = await kit.add({});
    await kit.store.enqueue(caller, [newMessage()]);
    expect(await kit.row(id!)).toMatchObject({ state: 'New' });
    expect(await kit.admin.writes.delete([id!], ['New'])).toHaveLength(1);
  });
});

testExceptOnBabelfish('snapshots cannot be turned off')('without snapshots, orderingKey names the fix', async () => {
  await useDatabase('OFF');
  const refused = kit.add({ orderingKey: 'o' });
  await expect(refused).rejects.toThrow(ConfigurationError);
  await expect(refused).rejects.toThrow('SET READ_COMMITTED_SNAPSHOT ON');
});

testExceptOnBabelfish('it has no SERIALIZABLE')(
  "a SERIALIZABLE transaction on the application's only connection does not trouble what follows",
  async () => {
    const dataSource = await t.connect({ poolSize: 1 });
    const handlers = [handler(Ping, async () => {})];
    const web = t.host({ dataSource });
    const id = await dataSource.transaction('SERIALIZABLE', (tx) =>
      web.queue(tx).enqueue(Ping, 1, { orderingKey: 'o' }),
    );

    const worker = await t.worker(handlers, { dataSource });
    await t.reaches(id, 'Succeeded');
    expect(await web.admin.get(id)).toMatchObject({ state: 'Succeeded' });
    expect(worker.logs).toEqual([]);
  },
);

test('two instances purge during enqueues and claims, and every message is purged once', async () => {
  const workers = [kit.worker, await kit.open({ instanceId: 'two' })];
  const total = 60;
  let purged = 0;
  const produce = async () => {
    for (let n = 0; n < total; n += 10) await kit.add(...Array.from({ length: 10 }, () => ({})));
  };
  const consume = async (worker: typeof kit.worker) => {
    while (purged < total) {
      const claims = await kit.take({ limit: 8 }, worker);
      const [, count] = await Promise.all([
        worker.settle(claims.map((c) => settlement(c))),
        new MessagePurge(worker.connections).nextBatch('s', 0, 5),
      ]);
      purged += count;
    }
  };
  await Promise.all([produce(), ...workers.map(consume)]);

  expect(purged).toBe(total);
  expect([await t.count('body'), await t.count('pending'), await t.count('outcome')]).toEqual([0, 0, 0]);
});

describe('a caller that loses a waiting message to a claim keeps no lock on it', () => {
  const BLOCKED = onBabelfish
    ? `SELECT 1 AS one FROM pg_catalog.pg_stat_activity WHERE wait_event = 'transactionid'`
    : 'SELECT 1 AS one FROM sys.dm_exec_requests WHERE blocking_session_id > 0';

  /** Runs `act` in a transaction that stays open, while a claim is about to commit. Then acknowledges that claim. */
  async function race<T>(act: (caller: Awaited<ReturnType<typeof kit.begin>>, id: string) => Promise<T>) {
    const [id] = await kit.add({ key: 'k' });
    const [caller, claimer, token] = [await kit.begin(), await kit.begin(), randomUUID()];
    await claimer.runner.query(`UPDATE ${t.table('pending')} SET token = @0, [key] = NULL, attempts = 1`, [token]);
    let isDone = false;
    const acting = act(caller, id!).finally(() => (isDone = true));
    await until(async () => isDone || (await t.dataSource.query(BLOCKED)).length > 0);
    await claimer.commit();
    const result = await acting;
    expect(await kit.worker.settle([settlement({ id: id!, token })])).toEqual(['Succeeded']);
    return { id, result };
  }

  test('when it enqueues to its key', async () => {
    const { id, result } = await race((caller) => kit.store.enqueue(caller, [newMessage({ key: 'k' })]));
    expect(result).not.toEqual([id]);
  });

  test('when it cancels', async () => {
    expect((await race((caller, id) => kit.store.cancel(caller, id))).result).toBe('requested');
  });
});

testExceptOnBabelfish('it has no SERIALIZABLE')("a SERIALIZABLE caller's key holds up no other key", async () => {
  await t.dataSource.transaction('SERIALIZABLE', async ({ queryRunner }) => {
    await kit.store.enqueue(transactionOn(queryRunner!), [newMessage({ key: 'k' })]);
    const ids = await kit.add({ key: 'l' });
    expect(idsOf(await kit.take())).toEqual(ids);
  });
});

test('a worker that freezes while it settles a failure holds no lock, and writes nothing when it thaws', async () => {
  await kit.add({});
  const [late] = await kit.expired();
  const [frozen, thawed] = [gate(), gate()];
  await interceptStatements(kit, (sql) => {
    if (!/INSERT INTO \S+\[outcome\]/.test(sql)) return;
    frozen.open();
    return thawed.opened;
  });
  t.onCleanup(thawed.open);

  const results = kit.worker.settle([settlement(late!, { state: 'Failed', error: ERROR })]);
  await frozen.opened;
  expect(idsOf(await kit.take())).toEqual([late!.id]);
  thawed.open();

  expect(await results).toEqual(['lost']);
  expect(await kit.row(late!.id)).toMatchObject({ state: 'InProgress', attempts: 2 });
});
