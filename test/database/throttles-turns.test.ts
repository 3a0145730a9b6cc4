import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import { defineMessage, defineThrottle, handler } from 'typeorm-outbox';
import { groupIdOf } from '../../lib/enqueue/groups';
import type { GroupHeads } from '../../lib/storage/records';
import { until } from '../support/harness';
import { onBabelfish, testExceptOnBabelfish, testLocking } from '../support/sql-server';
import { intercept } from '../support/worker-seam';
import { callOf, ONE_AT_A_TIME, recorder, streams, useThrottles } from './fixtures/throttle-kit';

const t = useThrottles();
const Call = callOf();
const numbers = (count: number) => Array.from({ length: count }, (_, n) => `g${n}-`);

/** Counts the walks through the groups, and runs `then` after each, before the worker sees its answer. */
function afterWalks(then: (groups: GroupHeads[]) => unknown) {
  const walks = { count: 0, isWatched: true };
  intercept('walkGroups', async (proceed) => {
    if (!walks.isWatched) return proceed();
    walks.count++;
    const found = await proceed();
    await then(found.groups);
    return found;
  });
  return walks;
}

test('with no limits, groups take turns in a fixed round, however they were enqueued', async () => {
  const calls = recorder();
  await t.fill(Call, 'abc', 4);

  await t.drain([calls.of(Call)], ONE_AT_A_TIME);

  expect(calls.groups()).toBe(calls.groups().slice(0, 3).repeat(4));
});

test('the round goes on where another worker left it', async () => {
  const Limited = callOf({ rate: { max: 1, per: '1m' } });
  const calls = recorder();
  await t.fill(Limited, 'abc', 3);

  for (let turn = 0; turn < 6; turn++) await t.drain([calls.of(Limited)]).then(() => t.age(60_000));

  expect(calls.groups()).toBe(calls.groups().slice(0, 3).repeat(2));
});

test('priority and due time order the messages within a group, and give it no more turns', async () => {
  const calls = recorder();
  const queue = t.queue();
  await queue.enqueue(Call, 'a third', { group: 'a', priority: 1 });
  await queue.enqueue(Call, 'a second', { group: 'a', priority: 1, availableAt: new Date(0) });
  await queue.enqueue(Call, 'a first', { group: 'a', priority: 2 });
  await t.fill(Call, 'b', 3);

  await t.drain([calls.of(Call)], ONE_AT_A_TIME);

  expect(calls.started.filter((payload) => payload[0] === 'a')).toEqual(['a first', 'a second', 'a third']);
  expect(calls.groups()).toMatch(/^(ababab|bababa)$/);
});

test('the group is by default the tenant, else one that all such messages share', async () => {
  const Limited = callOf({ perGroup: { rate: { max: 1, per: '1h' } } });
  const calls = recorder();
  await t
    .queue()
    .enqueueMany(Limited, [
      { payload: 'shared' },
      { payload: 'shared again' },
      { payload: 'acme', tenantId: 'acme' },
      { payload: 'acme again', group: 'acme' },
      { payload: 'a group of its own', tenantId: 'acme', group: 'other' },
      { payload: 'another case', group: 'ACME' },
      { payload: 'any text', group: `"group" ' %\\ 🦆`.padEnd(255, 'é') },
    ]);

  await t.drain([calls.of(Limited)]);

  expect(calls.started.sort()).toEqual(['a group of its own', 'acme', 'another case', 'any text', 'shared']);
});

test("a new group starts within a turn, behind another's backlog", async () => {
  const calls = recorder({ waits: true });
  await t.fill(Call, 'a', 2000);
  await t.worker([calls.of(Call)], ONE_AT_A_TIME);
  await until(() => calls.started.length === 1);

  await t.fill(Call, 'b', 1);
  calls.end('a1');

  await until(() => calls.started.length === 2);
  expect(calls.started).toEqual(['a1', 'b1']);
});

test('a backlog that came due all at once is filed while the slots are busy, so a group behind it has the next turn', async () => {
  const calls = recorder({ waits: true });
  await t.fill(Call, 'a', onBabelfish ? 1100 : 4000, { availableAt: new Date(0) });
  await t.fill(Call, 'b', 1, { availableAt: new Date(1) });
  await t.worker([calls.of(Call)], ONE_AT_A_TIME);
  await until(() => calls.started.length === 1);

  await until(async () => (await t.count('pending', 'group_id IS NULL')) === 0);
  calls.end(calls.started[0]!);

  await until(() => calls.started.length === 2);
  expect(calls.started.sort()).toEqual(['a1', 'b1']);
});

test('a slow answer from the database does not put off the next message that needs filing', async () => {
  const calls = recorder();
  const walks = afterWalks(() => sleep(200));
  const worker = await t.worker([calls.of(Call)], { ...ONE_AT_A_TIME, pollInterval: '1h' });
  await worker.drain();
  walks.isWatched = false;

  await t.queue().enqueueMany(Call, [{ payload: 'delayed', availableAt: new Date(0) }, { payload: 'at once' }]);

  await until(() => calls.started.length > 0);
  expect(calls.started[0]).toBe('delayed');
});

describe('with more held-back groups than one step of a lap reads', () => {
  const Limited = callOf({ perGroup: { rate: { max: 1, per: '1h' } } });
  const GROUPS = 1100;
  const testLarge = testExceptOnBabelfish('it takes minutes to claim from so many groups');
  beforeEach(async () => {
    await t.fill(Limited, numbers(GROUPS), 2);
    await t.drain([handler(Limited, () => {})], { consumers: { default: { maxConcurrentHandlers: 400 } } });
    expect(await t.count('pending')).toBe(GROUPS);
  });

  testLarge('they hide no other group, and a drain ends after a few laps', async () => {
    const calls = recorder();
    await t.fill(Limited, 'abc', 2);
    const walks = afterWalks(() => {});

    await t.drain([calls.of(Limited)]);

    expect(calls.started.sort()).toEqual(['a1', 'b1', 'c1']);
    expect(walks.count).toBeLessThan(40);
  });

  testLarge('a group that gets work just behind a lap needs no poll', async () => {
    // With no row, the lap begins at the lowest id.
    await t.dataSource.query(`DELETE FROM ${t.table('throttle')}`);
    const halfWay = numbers(9999).findLast((name) => groupIdOf(name).startsWith('8'))!;
    const calls = recorder();
    const walks = afterWalks(async (groups) => {
      if (groups.every(({ groupId }) => groupId < groupIdOf(halfWay))) return;
      walks.isWatched = false;
      await t.fill(Limited, [halfWay], 1);
      // Or the database's notification, which follows the one in this process, could begin another lap.
      await sleep(200);
    });

    await t.worker([calls.of(Limited)], { ...ONE_AT_A_TIME, pollInterval: '1h' });

    await until(() => calls.started.length === 1);
  });
});

describe('two streams of one throttle', () => {
  const throttle = defineThrottle('partner', { concurrency: 1 });
  const [Here, There] = ['default', 'other'].map((stream) => defineMessage<string>(stream, { throttle, stream }));

  test('share it, although the worker that frees the place is always the first to know', async () => {
    const started: string[] = [];
    const again = handler(Here!, async () => {
      started.push('here');
      await t.queue().enqueue(Here!, '');
    });
    await t.fill(Here!, 'a', 2);
    await t.worker([again]);
    await until(() => started.length > 0);
    await t.fill(There!, 'b', 3);

    await t.worker([handler(There!, () => started.push('there'))], { streams, consumers: { other: {} } });

    await until(() => started.filter((stream) => stream === 'there').length === 3);
    await until(() => started.at(-1) === 'here');
  });

  test('are both drained', async () => {
    const calls = recorder();
    await t.fill(Here!, 'a', 5);
    await t.fill(There!, 'b', 5);

    await t.drain([calls.of(Here!), calls.of(There!)], { consumers: { default: {}, other: {} } });

    expect(calls.started).toHaveLength(10);
  });
});

test('a worker that leaves a place to one that has gone does not wake itself over and over', async () => {
  const throttle = defineThrottle('partner', { concurrency: 1 });
  const [Ours, Theirs] = ['ours', 'theirs'].map((type) => defineMessage<string>(type, { throttle }));
  const calls = recorder({ waits: true });
  await t.fill(Ours!, 'a', 2);
  const walks = afterWalks(() => {});
  await t.worker([calls.of(Ours!)]);
  await until(() => calls.started.length === 1);
  await t.fill(Theirs!, 'b', 1);
  await t.drain([calls.of(Theirs!)]);
  walks.count = 0;
  const since = performance.now();

  calls.end('a1');

  await until(() => calls.started.length === 2);
  // It polls every 50 ms.
  expect(walks.count).toBeLessThan(6 + (performance.now() - since) / 50);
});

testLocking('a message that a caller keeps locked holds up nothing behind it', async () => {
  const Limited = callOf({ concurrency: 1 });
  const calls = recorder();
  const [id] = await t.fill(Limited, 'a', 3);
  const runner = t.dataSource.createQueryRunner();
  await runner.startTransaction();
  t.onCleanup(() => runner.rollbackTransaction().finally(() => runner.release()));
  await runner.query(`UPDATE ${t.table('pending')} SET attempts = 0 WHERE id = '${id}'`);

  await t.drain([calls.of(Limited)]);

  expect(calls.started).toEqual(['a2', 'a3']);
});

testLocking.each(['ignore', 'replace'] as const)(
  'a key that callers keep busy with %s still runs',
  async (onConflict) => {
    const calls = recorder();
    const host = t.host();
    let [turns, isOver] = [0, false];
    const callers = [1, 2, 3, 4].map(async () => {
      while (!isOver) {
        await t.dataSource.transaction(async (tx) => {
          await host.queue(tx).enqueue(Call, `${++turns}`, { key: 'busy', onConflict });
          // Holds the key while the other callers queue up for it.
          for (let i = 0; i < 20; i++) await tx.query('SELECT 1').then(() => turn());
        });
      }
    });
    t.onCleanup(() => ((isOver = true), Promise.all(callers)));
    await until(() => turns > 8);

    await t.worker([calls.of(Call)], { pollInterval: 250, notifications: false });

    await until(() => calls.started.length >= 2);
  },
);
