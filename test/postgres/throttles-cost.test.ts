import { setTimeout as sleep } from 'node:timers/promises';
import { handler } from 'typeorm-outbox';
import { groupIdOf } from '../../lib/enqueue/groups';
import { callOf, recorder, useThrottles } from '../database/fixtures/throttle-kit';
import { until } from '../support/harness';
import { recordingClient, STATEMENT } from '../support/postgres-statements';
import { useStore } from '../support/store';
import { countTaskRuns } from '../support/worker-seam';
import { explainStatements } from './fixtures/explained';

const hourly = { rate: { max: 1, per: '1h' } };

describe('the pages that a turn reads', () => {
  const kit = useStore();
  const t = kit.harness;
  const Call = callOf({ perGroup: hourly });

  const holdBack = (count: number) =>
    t.dataSource.query(
      `INSERT INTO ${t.table('pending')} (id, stream, type, priority, available_at, group_id)
       SELECT gen_random_uuid(), 'default', 'call', i % 3, now() - i * interval '1 second', $1
       FROM generate_series(1, ${count}) i`,
      [groupIdOf('full')],
    );

  test.each(['no', 'fresh'])(
    'do not grow with the messages that are held back, with %s statistics',
    async (statistics) => {
      await t.dataSource.query(`TRUNCATE ${t.table('pending')}`);
      const { costOf, dataSource } = await explainStatements(kit);
      const host = t.host({
        dataSource,
        consumers: { default: {} },
        handlers: [handler(Call, () => {})],
        pollInterval: '1h',
      });
      const queue = t.host({ notifications: false }).queue('autocommit');
      await queue.enqueue(Call, '', { group: 'full' });
      await host.drain();
      let groups = 0;
      /** The dearest walk, reading of the meters and claim, as messages of new groups run. The search has its own test. */
      const pages = async () => {
        if (statistics === 'fresh') await t.dataSource.query(`ANALYZE ${t.table('pending')}`);
        const least = { 'walk(group_id': Infinity, '"lastHold"': Infinity, 'WITH guard': Infinity };
        // The first statements of a connection also read the catalog.
        for (let turn = 0; turn < 4; turn++) {
          await queue.enqueue(Call, '', { group: groups++ });
          const costs = await costOf(() => host.drain());
          for (const part of Object.keys(least)) {
            const own = costs.filter(({ sql }) => sql.includes(part)).map(({ buffers }) => buffers);
            expect(own).not.toEqual([]);
            least[part] = Math.min(least[part], Math.max(...own));
          }
        }
        return Object.values(least);
      };

      await holdBack(100);
      const few = await pages();
      await holdBack(30_000);
      const many = await pages();

      expect(await t.count('outcome')).toBe(1 + groups);
      // The indexes have grown by a level or two.
      many.forEach((count, n) => expect(count).toBeLessThan(2 * few[n]! + 20));
    },
  );
});

describe('a busy worker', () => {
  const kit = useStore();
  const t = kit.harness;

  test('reads a bounded number of rows in each turn, and searches a large backlog beside them', async () => {
    const Call = callOf({ perGroup: hourly });
    const queue = t.host().queue('autocommit');
    await queue.enqueueMany(Call, Array(8000).fill({ payload: 'full' }));
    await queue.enqueue(Call, 'delayed', { group: 'other', availableAt: new Date(0), priority: -1 });
    const { costOf, dataSource } = await explainStatements(kit);
    const calls = recorder();

    const costs = await costOf(async () => {
      await t.worker([calls.of(Call)], { dataSource });
      await until(() => calls.started.length === 2);
    });

    expect(costs.find(({ sql }) => sql.includes(STATEMENT.findUnfiled))!.rows).toBeLessThan(2100);
  });
});

describe('a worker whose only work is held back', () => {
  const t = useThrottles();
  const POLL = 200;
  const { Client, sent } = recordingClient();

  /** A start sets off upkeep in the background, such as a purge, which must not be taken for part of a turn. */
  async function startAndRest(handlers: Parameters<typeof t.worker>[0], options: { pollInterval: number }) {
    const runs = countTaskRuns();
    const dataSource = await t.connect({ extra: { Client } });
    const worker = await t.worker(handlers, { ...options, dataSource });
    expect([...runs.keys()].map(({ name }) => name)).toContain('purge finished messages');
    await until(() => [...runs.values()].every((count) => count > 0));
    await worker.drain();
  }

  /** The statements of turns in about five polls, and how many polls there can have been. */
  async function watch() {
    sent.length = 0;
    const since = performance.now();
    await sleep(5 * POLL);
    const texts = sent.map(({ text }) => text);
    return {
      texts: texts.filter((text) => /throttle|claim|pending/.test(text)),
      polls: 1 + (performance.now() - since) / POLL,
    };
  }

  test.each([
    ['a rate', hourly, 1],
    ['the rates of its groups', { perGroup: hourly }, 20],
  ])('by %s sends two reads for each poll, and writes nothing', async (_, limits, started) => {
    const Call = callOf(limits);
    const calls = recorder();
    await t.fill(Call, 'abcdefghijklmnopqrst', 10);
    await startAndRest([calls.of(Call)], { pollInterval: POLL });
    await until(() => calls.started.length === started);

    const { texts, polls } = await watch();

    expect(texts.length).toBeGreaterThan(0);
    expect(texts.length).toBeLessThanOrEqual(2 * polls);
    expect(texts.filter((text) => /UPDATE|INSERT|DELETE/.test(text))).toEqual([]);
  });

  test('searches a large backlog for messages to file in only some of its turns', async () => {
    const Call = callOf(hourly);
    await t.fill(Call, 'a', 20_000);
    await startAndRest([handler(Call, () => {})], { pollInterval: 5 });

    const turns = (await watch()).texts.filter((text) => text.includes(STATEMENT.walkGroups));

    expect(turns.filter((text) => text.includes(STATEMENT.findUnfiled)).length).toBeLessThanOrEqual(
      Math.max(turns.length / 2, 1),
    );
  });
});
