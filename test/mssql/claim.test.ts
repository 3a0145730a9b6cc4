import { randomUUID } from 'node:crypto';
import { claim } from '../../lib/dialects/mssql/claim';
import { Database, type Parameters } from '../../lib/dialects/mssql/database';
import { onBabelfish } from '../support/sql-server';
import { interceptStatements } from '../support/sql-server-statements';
import { HOUR, idsOf, settlement, useStore } from '../support/store';

const kit = useStore();
const t = kit.harness;
const year = (n: number) => `${n}-01-01T00:00:00.000Z`;
const typeNames = (count: number) => Array.from({ length: count }, (_, n) => `type${String(n).padStart(3, '0')}`);

/** Claims in a transaction that is then rolled back, and counts how often the server went into `pending`. */
async function measuredClaim(names: string[], limit: number) {
  const transaction = await kit.begin();
  const query = new Database(t.dataSource, t.schema).in(transaction);
  const pending = `OBJECT_ID(N'${t.table('pending').replaceAll('"', '')}')`;
  const counter = onBabelfish
    ? `SELECT seq_scan + idx_scan AS n FROM pg_catalog.pg_stat_xact_user_tables WHERE CAST(relid AS int) = ${pending}`
    : `SELECT SUM(range_scan_count) AS n FROM sys.dm_db_index_operational_stats(DB_ID(), ${pending}, NULL, NULL)`;
  const scans = async () => Number((await query<{ n: string }>(counter))[0]!.n);
  const pool = { commitThenRead: (write: string, read: string, values: Parameters) => query(write + read, values) };
  const types = names.map((name) => ({ name, limit }));
  const request = { stream: 's', types, limit, charged: limit, token: randomUUID(), inlineLength: 100 };

  const before = await scans();
  const { messages } = await claim(t.schema, pool as never, { instanceId: 'one', lease: HOUR } as never, request);
  const result = { ids: idsOf(messages), scans: (await scans()) - before };
  await transaction.rollback();
  return result;
}

test('the cost of a claim does not grow with the priorities that have nothing due', async () => {
  const delayed = Array.from({ length: 200 }, (_, n) => ({ priority: 10 + n, delay: HOUR }));
  const ids = await kit.add({ priority: 100 }, { priority: 5 }, { priority: -5 }, ...delayed);
  const { ids: claimed, scans } = await measuredClaim(['a'], 5);
  expect(claimed).toEqual(ids.slice(0, 3));
  expect(scans).toBeLessThan(100);
});

test('types that have no messages add next to nothing to the cost of a claim', async () => {
  const ids = await kit.add({ type: 'type150' }, { type: 'type150' }, { type: 'other' });
  const [one, many] = [await measuredClaim(['type150'], 5), await measuredClaim(typeNames(300), 5)];
  expect(many.ids).toEqual(ids.slice(0, 2));
  expect(many.scans).toBeLessThan(2 * one.scans);
});

test('among more types than it has room for, a claim takes the earliest messages', async () => {
  const names = typeNames(30);
  const ids = await kit.add(...[29, 29, 3, 17, ...names.keys()].map((n) => ({ type: names[n] })));
  expect((await measuredClaim(names, 5)).ids).toEqual(ids.slice(0, 5));
});

test('an ordered message keeps its due time when it becomes the head', async () => {
  const ordered = await kit.add(...[2001, 2002].map((n) => ({ orderingKey: 'o', availableAt: year(n) })));
  await kit.add({ availableAt: year(2003) });
  const [first] = await kit.take({ limit: 1 });
  await kit.worker.settle([settlement(first!)]);
  expect(idsOf([first!, ...(await kit.take({ limit: 1 }))])).toEqual(ordered);
});

test('an idle poll makes no table variable, and misses nothing that comes', async () => {
  const sent: string[] = [];
  await interceptStatements(kit, (sql) => void sent.push(sql));
  await kit.add({ delay: HOUR, priority: 1 });
  await kit.take();
  sent.length = 0;
  expect(await kit.take()).toEqual([]);
  expect(sent.map((sql) => /DECLARE @\w+ TABLE/.test(sql))).toEqual([false]);

  for (const message of [{ priority: 1 }, { priority: 0 }, { type: 'b' }, { orderingKey: 'o', priority: 1 }]) {
    const ids = await kit.add(message);
    const claims = await kit.take();
    expect(idsOf(claims)).toEqual(ids);
    await kit.worker.settle([settlement(claims[0]!)]);
    expect(await kit.take()).toEqual([]);
  }
  await kit.admin.writes.pause('s');
  expect(await kit.claim()).toMatchObject({ paused: true });
});

test('a drafted transaction runs again if an instant that it read has moved by a second', async () => {
  const [id] = await kit.add({});
  const seen: number[] = [];

  await kit.store.connections.transaction(async (connection) => {
    const [row] = await connection.lock<{ dueAt: number }>((sql) => ({
      ...{ table: 'pending', rows: [id!], ifLocked: 'wait' },
      columns: { dueAt: sql.millis('t.available_at') },
    }));
    if (seen.push(row!.dueAt) === 1)
      await t.dataSource.query(`UPDATE ${t.table('pending')} SET available_at = DATEADD(second, 1, available_at)`);
    await connection.write([{ action: 'update', table: 'pending', rows: [{ id: id!, attempts: 1 }] }]);
  });

  expect(seen).toEqual([seen[0], seen[0]! + 1000]);
});
