import { defineMessage, defineThrottle, handler, type ThrottleOptions } from 'typeorm-outbox';
import { command } from '../support/cli';
import { timestamp } from '../support/database';
import { aborted, until, useHarness } from '../support/harness';

const harness = useHarness();
const admin = () => harness.host().admin;
const cli = (line: string) => command(harness.schema, ...line.split(' '));
const callOf = (limits: ThrottleOptions) => defineMessage('call', { throttle: defineThrottle('partner', limits) });
const oneSlot = { consumers: { default: { maxConcurrentHandlers: 1, prefetch: 0 } } };

const HOUR = 3_600_000;
const depth = async () => (await admin().depth()).find(({ type }) => type === 'call')!;

/** Messages that fell due an hour ago. */
async function backlog(Call: ReturnType<typeof callOf>, count: number, group = 'acme') {
  const items = Array.from({ length: count }, () => ({ payload: {}, group }));
  const ids = await harness.host().queue('autocommit').enqueueMany(Call, items);
  const then = timestamp(new Date(Date.now() - HOUR));
  await harness.dataSource.query(`UPDATE ${harness.table('pending')} SET available_at = '${then}' WHERE type = 'call'`);
  return ids;
}

/** Its handlers run until the worker stops. */
async function saturate(limits: ThrottleOptions, running: number, options = {}) {
  const Call = callOf(limits);
  await backlog(Call, 6);
  await harness.worker([handler(Call, (_, { signal }) => aborted(signal))], options);
  await until(async () => (await depth()).inProgress === running);
  return Call;
}

describe('lag', () => {
  test.each([{ concurrency: 2 }, { rate: { max: 2, per: '1h' } }, { perGroup: { concurrency: 2 } }] as const)(
    'leaves out what %j holds back',
    async (limits) => {
      await saturate(limits, 2);
      const row = await depth();
      expect(row).toMatchObject({ due: 4, throttled: 4, lag: 0, throttle: 'partner' });
      expect(row.throttledFor).toBeGreaterThan(HOUR / 2);
      expect((await admin().overview()).totals).toMatchObject({ due: 4, throttled: 4, lag: 0 });
      expect(await admin().health({ maxLag: '1m' })).toEqual({ healthy: true, problems: [], lag: 0, throttled: 4 });
      expect((await cli('health --max-lag 1m')).out).toBe('Healthy. Lag: none. Throttles hold back 4 messages.\n');
      expect((await cli('status')).out).toMatch(/DUE +THROTTLED[^]*default +call +4 +4 +0 /);
    },
  );

  test('counts what waits for a slot while its throttle has room', async () => {
    await saturate({ concurrency: 5 }, 1, oneSlot);
    expect(await depth()).toMatchObject({ due: 5, throttled: 0, throttledFor: 0 });
    expect((await admin().health({ maxLag: '1m' })).problems).toMatchObject([{ check: 'lag' }]);
  });

  test.each([
    [7, 0],
    [10, 1],
  ])(
    'of a rate of 10 that had %d starts in one period and 6 in the next, holds back %d',
    async (earlier, throttled) => {
      const Call = callOf({ rate: { max: 10, per: '1h' } });
      const run = async (count: number) => {
        for (const id of await backlog(Call, count)) await harness.reaches(id, 'Succeeded');
      };
      const worker = await harness.worker([handler(Call, () => {})]);
      await run(earlier);
      await worker.stop();
      const then = timestamp(new Date(Date.now() - 1.5 * HOUR));
      await harness.dataSource.query(`UPDATE ${harness.table('throttle_mark')} SET marked_at = '${then}'`);
      await harness.worker([handler(Call, () => {})]);
      await run(6);
      await admin().pause('default');
      await backlog(Call, 5);
      expect(await depth()).toMatchObject({ due: 5, throttled });
    },
  );

  test('counts a group that has room, beside one that is full', async () => {
    await backlog(await saturate({ perGroup: { concurrency: 1 } }, 1, oneSlot), 2, 'globex');
    const row = await depth();
    expect(row).toMatchObject({ due: 7, throttled: 5 });
    expect(row.lag).toBeGreaterThan(HOUR / 2);
  });

  test.each([{ concurrency: 1 }, { rate: { max: 1, per: '200ms' } }] as const)(
    'does not leap to the age of the backlog when %j has room again',
    async (limits) => {
      const Call = callOf(limits);
      const [first] = await backlog(Call, 6);
      // The pause keeps the moment between a finish and the next turn open.
      await harness.worker([handler(Call, async () => void (await admin().pause('default')))], oneSlot);
      // A report is several reads, so one that began before this finish could hold counts from before the claim.
      await harness.reaches(first, 'Succeeded');
      const row = await until(async () => {
        const row = await depth();
        return row.throttled < row.due ? row : undefined;
      });
      expect(row).toMatchObject({ due: 5, throttled: 4 });
      expect(row.lag).toBeLessThan(HOUR / 2);
    },
  );
});

describe('the command throttles', () => {
  const limits = { concurrency: 2, rate: { max: 100, per: '90s' }, perGroup: { concurrency: 5 } } as const;

  test('lists use against limits, and the busiest groups', async () => {
    expect((await cli('throttles')).out).toBe('No live worker declares a throttle.\n');
    await saturate(limits, 2);
    const { out } = await cli('throttles');
    expect(out).toContain('partner: 2 at a time, 100/90s; each group 5 at a time\n  Types: call\n');
    expect(out).toMatch(/\(all\) +2 of 2 +2 of 100\/90s +4 +All places in use\n +acme +2 of 5 +- +4 +-/);
    expect(JSON.parse((await cli('throttles list --json')).out)).toMatchObject([{ name: 'partner', running: 2 }]);
  });

  test('sets limits one at a time, lifts one, and resets them', async () => {
    await saturate(limits, 2);
    expect((await cli('throttles set partner --concurrency 3')).out).toBe(
      "The override of 'partner' is now: 3 at a time.\n",
    );
    await until(async () => (await depth()).inProgress === 3);
    await cli('throttles set partner --rate none --per-group-rate 600/5m');
    await cli('throttles set partner --group acme --rate 10/s');
    expect(await admin().throttles.list()).toMatchObject([
      {
        override: { concurrency: 3, rate: null, perGroup: { rate: { max: 600, per: 300_000 } } },
        groupOverrides: [{ group: 'acme', limits: { rate: { max: 10, per: 1000 } } }],
      },
    ]);
    expect((await cli('throttles')).out).toContain('Override: 3 at a time, any rate; each group 600/5m');

    expect((await cli('throttles reset partner')).out).toBe(
      "Reset 'partner'. Overrides of groups stay: 1. Reset each with --group.\n",
    );
    expect((await cli('throttles reset partnr')).err).toMatch(/only partner\.\n$/);
    await cli('throttles set partner --concurrency 1');
    expect((await cli('throttles reset partner --group acme')).out).toBe("Reset the group 'acme' of 'partner'.\n");
    expect((await cli('throttles reset partner')).out).toBe("Reset 'partner'.\n");
    expect((await cli('throttles reset partner')).out).toBe("There was no override or hold on 'partner'.\n");
  });

  test('says when workers differ, or ignore a throttle', async () => {
    await harness.worker([handler(callOf({ concurrency: 1 }), () => {})], { instanceId: 'old' });
    await harness.worker([handler(callOf({ concurrency: 2 }), () => {})], { instanceId: 'new' });
    await harness.worker([handler(defineMessage('call'), () => {})], { instanceId: 'older' });
    const { out } = await cli('throttles');
    expect(out).toContain('each applies its own limits: new (2 at a time) and old (1 at a time).');
    expect(out).toContain('no regard to it on older.');
  });

  test.each([
    ['set partner', 2, /Give a limit/],
    ['set partner --concurrency 1.5', 2, /whole number/],
    ['set partner --concurrency 0', 2, /concurrency/],
    ['set partner --rate 10/1', 2, /such as 10\/s/],
    ['set partner --rate 10/fortnight', 2, /not a duration/],
    ['set partner --group acme --per-group-rate 1/s', 2, /cannot be used with/],
    ['set partnr --concurrency 1', 1, /'partnr', only partner.*--force/],
    ['reset partnr', 1, /'partnr', only partner/],
  ])('refuses %s', async (line, code, reason) => {
    await harness.worker([handler(callOf(limits), () => {})]);
    expect(await cli(`throttles ${line}`)).toEqual({ code, out: '', err: expect.stringMatching(reason) });
    expect(await harness.count('throttle_rule')).toBe(0);
  });

  test('sets a throttle before its first worker, with --force', async () => {
    expect((await cli('throttles set partner --concurrency 1 --force')).code).toBe(0);
    expect((await cli('throttles')).out).toContain('Warning: No live worker declares it.');
  });
});
