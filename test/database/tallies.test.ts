import { defineMessage, handler } from 'typeorm-outbox';
import { v7 } from 'uuid';
import { updateTallies } from '../../lib/tallies/recount';
import { Random } from '../chaos/random';
import { timestamp } from '../support/database';
import { until } from '../support/harness';
import { toEnd } from '../support/to-end';
import { useStore } from '../support/store';

const kit = useStore();
const t = kit.harness;
const [MINUTE, DAY] = [60_000, 86_400_000];
const STATES = ['Succeeded', 'Succeeded', 'Failed', 'Cancelled'];
const admin = () => t.host({ streams: ['s'] }).admin;

let rows: { id: string; at: number; state: string; type: string }[];

/** 2,500 messages of the stream 's' over three days, many of them on the edge of a minute. */
beforeEach(async () => {
  const [random, now] = [new Random('tallies'), Date.now()];
  rows = Array.from({ length: 2500 }, () => {
    const minute = Math.floor((now - random.next() ** 3 * 3 * DAY) / MINUTE - 1) * MINUTE;
    return {
      id: v7(),
      at: minute + random.pick([0, 1, 30_000, 59_999]),
      state: random.pick(STATES),
      type: random.pick(['a', 'b']),
    };
  });
  const instant = (at: number) => timestamp(new Date(at)).replace(/Z?$/, '6$&');
  for (let start = 0; start < rows.length; start += 500) {
    const values = rows
      .slice(start, start + 500)
      .map(({ id, at, state, type }) => `('${id}', '${instant(at)}', 1, '${state}', 's', '${type}')`);
    await t.dataSource.query(
      `INSERT INTO ${t.table('outcome')} (id, finished_at, attempts, state, stream, type) VALUES ${values}`,
    );
  }
});

const makeDue = () => t.dataSource.query(`UPDATE ${t.table('tally_cursor')} SET tended_at = '2000-01-01'`);
const updateNow = () => makeDue().then(() => toEnd(updateTallies(kit.worker.connections)));
const countAll = () => updateNow().then(updateNow);

function countsOf(some: typeof rows) {
  const of = (state: string) => some.filter((row) => row.state === state).length;
  return { succeeded: of('Succeeded'), failed: of('Failed'), cancelled: of('Cancelled') };
}

async function expectExactReports() {
  for (const window of [90_500, DAY + 1234]) {
    const { now, totals, streams } = await admin().overview({ window });
    const recent = rows.filter(({ at }) => at >= now.getTime() - window);
    expect(totals).toMatchObject({ ...countsOf(rows), recent: countsOf(recent) });
    const ofType = streams.flatMap(({ types }) => types).find(({ type }) => type === 'a');
    expect(ofType).toMatchObject(countsOf(rows.filter(({ type }) => type === 'a')));
  }
  for (const options of [
    { period: '7d' },
    { period: '2h', bucket: '90s', type: 'a' },
    { period: '20m', bucket: '7s' },
  ]) {
    const buckets = await admin().history(options as never);
    const meant = rows.filter(({ type }) => type === (options.type ?? type));
    const within = ({ start, end }: { start: Date; end: Date }) => meant.filter(({ at }) => at >= +start && at < +end);
    expect(buckets).toMatchObject(buckets.map((bucket) => countsOf(within(bucket))));
  }
}

test('reports are exact before and after workers have counted', async () => {
  await expectExactReports();

  await countAll();

  expect(await t.count('tally')).toBeGreaterThan(1000);
  await expectExactReports();
});

test('they stay exact through a retry, a deletion and a purge, and once those are taken in', async () => {
  await countAll();
  const failed = rows.filter(({ state }) => state === 'Failed').map(({ id }) => id);

  await admin().retry(failed.slice(0, 100));
  await admin().delete(failed.slice(100, 200));
  expect(await kit.purge('s', DAY, 300)).toBe(300);

  const kept = new Set((await t.dataSource.query(`SELECT id FROM ${t.table('outcome')}`)).map(({ id }) => id));
  rows = rows.filter(({ id }) => kept.has(id));
  expect(rows).toHaveLength(2000);
  await expectExactReports();
  await updateNow();
  const isCounted = `starts_at < (SELECT counted_until FROM ${t.table('tally_cursor')})`;
  expect(await t.count('tally', `grain = 'change' AND ${isCounted}`)).toBe(0);
  await expectExactReports();
});

test('they read no counted message, so they lag behind a deletion by other code until the next check', async () => {
  await countAll();
  const isOld = `finished_at < '${timestamp(new Date(Date.now() - DAY))}'`;
  const old = new Set(
    (await t.dataSource.query(`SELECT id FROM ${t.table('outcome')} WHERE ${isOld}`)).map((r) => r.id),
  );
  await t.dataSource.query(`DELETE FROM ${t.table('outcome')} WHERE ${isOld}`);
  expect((await admin().overview()).totals).toMatchObject(countsOf(rows));

  await updateNow();

  rows = rows.filter(({ id }) => !old.has(id));
  await expectExactReports();
});

test('workers that count at once, while an operator deletes, count nothing twice', async () => {
  await updateNow();
  await makeDue();
  const others = [await kit.open({ instanceId: 'two' }), await kit.open({ instanceId: 'three' })];
  const doomed = rows.splice(0, 200).map(({ id }) => id);

  await Promise.all([
    admin().delete(doomed, { batchSize: 10 }),
    ...others.map(({ connections }) => toEnd(updateTallies(connections))),
  ]);

  await expectExactReports();
});

test('any worker counts a long history, and none a short one', async () => {
  await kit.add({ stream: 'short' }).then(([id]) => admin().cancel(id));
  await updateNow();
  await makeDue();

  await t.worker([handler(defineMessage('other'), () => {})]);

  await until(async () => (await t.count('tally')) > 0);
  expect(await t.count('tally_cursor')).toBe(1);
});
