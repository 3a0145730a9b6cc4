import { inspect } from 'node:util';
import { defineMessage, handler, NoTransactionError } from 'typeorm-outbox';
import { Database } from '../../lib/dialects/mssql/database';
import { gate, useHarness } from '../support/harness';

const t = useHarness();
const Note = defineMessage<string>('note', { retry: { maxAttempts: 1 } });
const notes = (count: number) => Array.from({ length: count }, (_, n) => ({ payload: `note ${n}` }));

test("2,101 messages stay under the parameter limit, in the caller's transaction", async () => {
  const web = t.host();
  const failing = t.dataSource.transaction(async (tx) => {
    await web.queue(tx).enqueueMany(Note, notes(2101));
    throw new Error('undo');
  });
  await expect(failing).rejects.toThrow('undo');
  expect(await t.count('body')).toBe(0);

  await t.dataSource.transaction((tx) => web.queue(tx).enqueueMany(Note, notes(2101)));
  expect(await t.count('pending')).toBe(2101);
});

test('a batch in which every column of every row differs stays under it too', async () => {
  const items = notes(250).map((item, n) => {
    const labels = { entityId: n, userId: n, tenantId: n, correlationId: `c${n}`, metadata: { n } };
    return { ...item, ...labels, priority: n, delay: n, orderingKey: `o${n}` };
  });
  await t.host().queue('autocommit').enqueueMany(Note, items);
  expect(await t.count('pending')).toBe(250);
});

test("an enqueue takes turns with the application's queries on the one connection", async () => {
  const web = t.host();
  await t.dataSource.transaction((tx) =>
    Promise.all(notes(5).flatMap(({ payload }) => [tx.query('SELECT 1'), web.queue(tx).enqueue(Note, payload)])),
  );
  expect(await t.count('pending')).toBe(5);
});

test('a rollback waits for a query in flight, so the transaction and its connection do not leak', async () => {
  const dataSource = await t.connect({ poolSize: 1 });
  const web = t.host({ dataSource });
  const failing = dataSource.transaction(async (tx) => {
    await web.queue(tx).enqueue(Note, 'undone');
    await Promise.all([tx.query(`SELECT count(*) AS n FROM sys.objects`), Promise.reject(new Error('undo'))]);
  });
  await expect(failing).rejects.toThrow('undo');

  await web.queue('autocommit').enqueue(Note, 'kept');
  expect(await t.count('body')).toBe(1);
});

test('an enqueue is refused once the server has rolled the transaction back', async () => {
  const web = t.host();
  const doomed = t.dataSource.transaction(async (tx) => {
    await web.queue(tx).enqueue(Note, 'before');
    await tx.query('SET XACT_ABORT ON; SELECT 1 / 0 AS n').catch(() => undefined);
    await web.queue(tx).enqueue(Note, 'after');
  });
  await expect(doomed).rejects.toThrow(NoTransactionError);
  expect(await t.count('body')).toBe(0);
});

test('queries that a failed handler left queued do not autocommit behind its rollback', async () => {
  const ended = gate<unknown>();
  const leaveQueued = handler(
    Note,
    async (_, { manager }) => {
      const write = (n: number) =>
        manager.query(`INSERT INTO ${t.table('paused_stream')} VALUES (@0, SYSUTCDATETIME())`, [`s${n}`]);
      void Promise.allSettled(Array.from({ length: 40 }, (_, n) => write(n))).then(ended.open);
      throw new Error('undo');
    },
    { transactional: true },
  );
  const worker = await t.worker([leaveQueued]);
  await t.reaches(await worker.queue('autocommit').enqueue(Note, ''), 'Failed');
  await ended.opened;
  expect(await t.count('paused_stream')).toBe(0);
});

test("a payload reaches neither TypeORM's logger nor an error", async () => {
  const lines: unknown[] = [];
  const log = (...args: unknown[]) => void lines.push(args.slice(0, 2).map(String));
  const logger = { log, logQuery: log, logQueryError: log, logQuerySlow: log, logMigration: log, logSchemaBuild: log };
  const dataSource = await t.connect({ logger });
  await dataSource.transaction((tx) => t.host({ dataSource }).queue(tx).enqueue(Note, 'secret'));
  const unmigrated = t.host({ dataSource, schema: 'absent' }).queue('autocommit');
  const error = await unmigrated.enqueue(Note, 'secret').catch((thrown) => thrown);

  expect(lines).not.toEqual([]);
  expect(error.name).toBe('SchemaError');
  expect(inspect([lines, error], { depth: 10, showHidden: true })).not.toContain('secret');
});

describe('a transaction of our own', () => {
  async function failOnceWith(number: number) {
    let tries = 0;
    const outcome = new Database(t.dataSource, t.schema).transaction(async (query) => {
      await query(`INSERT INTO ${t.table('paused_stream')} VALUES (N'one', SYSUTCDATETIME());`);
      if (++tries === 1) throw Object.assign(new Error('From the server'), { number });
    });
    const [{ status }] = await Promise.allSettled([outcome]);
    return { status, tries, rows: await t.count('paused_stream') };
  }

  test.each([1205, 10928, 40501, 40613, 49918])('runs again after error %i', async (number) => {
    expect(await failOnceWith(number)).toEqual({ status: 'fulfilled', tries: 2, rows: 1 });
  });

  test('does not run again after an error that would only come back', async () => {
    expect(await failOnceWith(2627)).toEqual({ status: 'rejected', tries: 1, rows: 0 });
  });
});
