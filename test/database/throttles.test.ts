import { defineMessage, defineThrottle, handler, ValidationError } from 'typeorm-outbox';
import { gate, until } from '../support/harness';
import { intercept } from '../support/worker-seam';
import { callOf, HOUR, MINUTE, ONE_AT_A_TIME, recorder, useThrottles } from './fixtures/throttle-kit';

const t = useThrottles();
const hourly = (max: number) => ({ rate: { max, per: '1h' } });

/** Runs `between` once, after a turn has decided and before its claim is sent, in a worker that starts later. */
function beforeClaim(between: () => Promise<unknown>): void {
  let hasRun = false;
  intercept('claim', async (proceed, request) => {
    if (request.choice?.ids.length && !hasRun) {
      hasRun = true;
      await between();
    }
    return proceed();
  });
}

describe('concurrency', () => {
  test('two workers together run no more than the limits allow', async () => {
    const Call = callOf({ concurrency: 3, perGroup: { concurrency: 2 } });
    const calls = recorder({ waits: true });
    await t.fill(Call, 'ab', 4);
    await Promise.all([t.worker([calls.of(Call)]), t.worker([calls.of(Call)])]);

    await until(() => calls.started.length === 3);

    expect(new Set(calls.groups()).size).toBe(2);
    expect(await t.throttles().list()).toMatchObject([{ running: 3, due: 5, heldBackBy: 'concurrency' }]);
    calls.endAll();
    await until(async () => (await t.count('outcome')) === 8);
    expect([calls.started.length, calls.peak()]).toEqual([8, 3]);
  });

  test('a turn that another worker has overtaken claims nothing', async () => {
    const Call = callOf({ concurrency: 1 });
    const calls = recorder({ waits: true });
    await t.queue().enqueue(Call, 'decided on');
    beforeClaim(async () => {
      await t.queue().enqueue(Call, 'overtakes', { priority: 1 });
      await t.worker([calls.of(Call)]);
      await until(() => calls.started.length === 1);
    });
    const late = recorder();

    await t.drain([late.of(Call)]);

    expect([calls.started, late.started]).toEqual([['overtakes'], []]);
  });

  test('it counts across streams and types', async () => {
    const throttle = defineThrottle('partner', { concurrency: 2 });
    const [Call, Ping] = [
      defineMessage<string>('call', { throttle }),
      defineMessage<string>('ping', { throttle, stream: 'other' }),
    ];
    const calls = recorder({ waits: true });
    await t.fill(Call, 'a', 2);
    await t.fill(Ping, 'b', 2);
    await t.worker([calls.of(Call)]);
    await until(() => calls.started.length === 2);
    const pings = recorder();
    const elsewhere = () => t.drain([pings.of(Ping)], { consumers: { other: {} } });

    await elsewhere();
    expect(pings.started).toEqual([]);

    calls.end('a1');
    await until(async () => (await t.count('outcome')) === 1);
    await elsewhere();
    expect([pings.started, pings.peak()]).toEqual([['b1', 'b2'], 1]);
  });

  test('a message that waits for a retry or a snooze holds no place', async () => {
    const Call = callOf({ concurrency: 1 }, { retry: { maxAttempts: 2, baseDelay: '30s', backoff: 'fixed' } });
    const started: string[] = [];
    await t.fill(Call, 'a', 3);

    await t.drain([
      handler(Call, ({ payload }, context) => {
        started.push(payload);
        if (payload === 'a1') throw new Error('It broke');
        if (payload === 'a2') context.snooze('1h');
      }),
    ]);

    expect(started).toEqual(['a1', 'a2', 'a3']);
    expect(await t.count('pending')).toBe(2);
  });

  test('the place of a claim whose lease has run out is free only once its worker has lost it', async () => {
    const Call = callOf({ concurrency: 1 });
    const [frozen, other] = [recorder({ waits: true }), recorder()];
    const id = await t.queue().enqueue(Call, 'frozen');
    await t.worker([frozen.of(Call)], { ...ONE_AT_A_TIME, lease: '1h' });
    await until(() => frozen.started.length === 1);
    await t.dataSource.query(`UPDATE ${t.table('pending')} SET lease_until = available_at`);
    const [{ token }] = await t.dataSource.query(`SELECT token FROM ${t.table('pending')}`);
    await t.queue().enqueue(Call, 'urgent', { priority: 1 });
    const stillHeld: number[] = [];

    await t.drain([
      handler(Call, async (message) => {
        stillHeld.push(await t.count('pending', `token = '${token}'`));
        await other.run(message);
      }),
    ]);

    expect([other.started, stillHeld]).toEqual([
      ['urgent', 'frozen'],
      [0, 0],
    ]);
    expect(await t.get(id)).toMatchObject({ state: 'Succeeded', attempts: 2, errors: [{ name: 'WorkerLostError' }] });
  });
});

describe('rate', () => {
  test('the window slides: each start counts for one period, and an idle time saves nothing up', async () => {
    const Call = callOf(hourly(3));
    const calls = recorder();
    const after = async (millis: number) => {
      await t.age(millis);
      await t.drain([calls.of(Call)]);
      return calls.started.splice(0).length;
    };
    await t.fill(Call, 'a', 1);
    expect(await after(0)).toBe(1);
    await t.fill(Call, 'b', 20);

    expect(await after(40 * MINUTE)).toBe(2);
    expect(await after(19 * MINUTE)).toBe(0);
    expect(await after(1 * MINUTE)).toBe(1);
    expect(await after(40 * MINUTE)).toBe(2);
    expect(await after(100 * HOUR)).toBe(3);
  });

  test('retries count', async () => {
    const Call = callOf(hourly(3), { retry: { maxAttempts: 10 } });
    const id = await t.queue().enqueue(Call, 'fails');

    await t.drain([handler(Call, () => Promise.reject(new Error('It broke')))]);

    expect(await t.get(id)).toMatchObject({ state: 'New', attempts: 3 });
  });

  test('each group has a rate of its own, within that of the whole', async () => {
    const Call = callOf({ ...hourly(5), perGroup: hourly(2) });
    const calls = recorder();
    await t.fill(Call, 'ab', 5);
    await t.drain([calls.of(Call)]);
    await t.fill(Call, 'c', 5);
    await t.drain([calls.of(Call)]);

    expect(calls.started.sort()).toEqual(['a1', 'a2', 'b1', 'b2', 'c1']);
  });

  test('a message that waits for the rate of its group holds no place', async () => {
    const Call = callOf({ concurrency: 1, perGroup: hourly(1) });
    const calls = recorder();
    await t.fill(Call, 'abc', 3);

    await t.drain([calls.of(Call)]);

    expect(calls.started.sort()).toEqual(['a1', 'b1', 'c1']);
  });

  test('a worker wakes by itself when the rate lets more start', async () => {
    const Call = callOf({ rate: { max: 2, per: 200 } });
    const starts: number[] = [];
    await t.fill(Call, 'a', 6);

    await t.worker([handler(Call, () => starts.push(performance.now()))], { pollInterval: '1h' });
    await until(() => starts.length === 6);

    for (let n = 2; n < 6; n++) expect(starts[n]! - starts[n - 2]!).toBeGreaterThanOrEqual(200);
  });

  test('a claim that cannot start within 5 s of its grant is given back, and spends neither attempt nor start', async () => {
    const Call = callOf(hourly(1));
    const id = await t.queue().enqueue(Call, 'late');
    beforeClaim(() => new Promise((resolve) => setTimeout(resolve, 5050)));
    const host = t.host({ consumers: { default: {} }, handlers: [recorder().of(Call)] });

    await host.drain();

    expect(host.events.flatMap((event) => ('id' in event ? event.type : []))).toEqual([
      'released',
      'started',
      'succeeded',
    ]);
    expect(await t.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
  });

  test('starts and holds that no longer count are purged, and nothing else is kept for a group', async () => {
    const Call = callOf({ perGroup: hourly(1) });
    const run = handler(Call, ({ payload }, context) => payload === 'c1' && context.snooze('3h', { hold: 'all' }));
    await t.fill(Call, 'ab', 1);
    await t.drain([run]);
    await t.fill(Call, 'c', 1);
    await t.drain([run]);
    expect(await t.count('throttle_mark')).toBe(4);

    await t.age(2 * HOUR);
    await t.worker([handler(defineMessage('plain'), () => {})]);

    await until(async () => (await t.count('throttle_mark')) === 1);
    expect(await t.count('throttle_mark', 'starts = 0')).toBe(1);
  });
});

test('a held-back message is not touched, takes no slot, and holds up no other work', async () => {
  const [Call, Plain] = [callOf(hourly(1)), defineMessage<string>('plain')];
  const calls = recorder();
  await t.fill(Call, 'a', 20, { priority: 5 });
  await t.fill(Plain, 'p', 3);
  const rows = () => t.dataSource.query(`SELECT * FROM ${t.table('pending')} WHERE type = 'call' ORDER BY id`);
  const before = await rows();
  const consumers = { default: { maxConcurrentHandlers: 1, prefetch: 50 } };

  const worker = await t.worker([calls.of(Call), calls.of(Plain)], { consumers });
  await worker.drain();

  expect(calls.started.sort()).toEqual(['a1', 'p1', 'p2', 'p3']);
  expect(await rows()).toEqual(before.slice(1));
  expect(worker.events.filter(({ type }) => type === 'released')).toEqual([]);
  expect(worker.status()!.consumers).toMatchObject([{ running: 0, prefetched: 0, resumesAt: expect.any(Date) }]);
});

describe('a hold', () => {
  const Call = callOf();
  /** The first run of 'a1' snoozes. */
  function snoozing(hold: 'group' | 'all') {
    const started: string[] = [];
    const run = handler(Call, ({ payload }, context) => {
      const isFirst = !started.includes(payload);
      started.push(payload);
      if (payload === 'a1' && isFirst) context.snooze('1h', { hold });
    });
    return { started, drain: () => t.drain([run], ONE_AT_A_TIME) };
  }

  test('of a group stops that group on every worker until it is over, and no other', async () => {
    const { started, drain } = snoozing('group');
    const [id] = await t.fill(Call, 'ab', 2);

    await drain();
    await t.age(59 * MINUTE);
    await drain();
    expect(started.toSorted()).toEqual(['a1', 'b1', 'b2']);

    await t.age(MINUTE);
    await drain();
    expect(started.slice(3)).toEqual(['a2', 'a1']);
    expect(await t.get(id!)).toMatchObject({ state: 'Succeeded', attempts: 1 });
  });

  test('of all stops every group, also one that is new', async () => {
    const { started, drain } = snoozing('all');
    await t.fill(Call, 'a', 2);
    await drain();
    await t.fill(Call, 'b', 1);
    await drain();
    expect(started).toEqual(['a1']);

    await t.age(HOUR);
    await drain();
    expect(started).toHaveLength(4);
  });

  test.each(['group', 'all'] as const)('of %s is lifted by a reset of the same', async (hold) => {
    const { started, drain } = snoozing(hold);
    const [same, other] = hold === 'all' ? [{}, { group: 'a' }] : [{ group: 'a' }, {}];
    await t.fill(Call, 'a', 2);
    await drain();

    expect(await t.throttles().reset('partner', other)).toBe(false);
    expect(await t.throttles().reset('partner', same)).toBe(true);
    await drain();

    expect(started).toEqual(['a1', 'a2']);
  });

  test('stops a turn that another worker had decided before it', async () => {
    const [mayEnd, hasStarted, late] = [gate(), gate(), recorder()];
    await t.fill(Call, 'a', 2);
    const run = handler(Call, async (_, context) => {
      hasStarted.open();
      await mayEnd.opened;
      context.snooze('1h', { hold: 'group' });
    });
    await t.worker([run], ONE_AT_A_TIME);
    await hasStarted.opened;
    beforeClaim(() => (mayEnd.open(), until(() => t.count('throttle_mark'))));

    await t.drain([late.of(Call)]);

    expect(late.started).toEqual([]);
  });

  test('on a message with no throttle fails the attempt, and says why', async () => {
    const Plain = defineMessage<string>('plain', { retry: { maxAttempts: 1 } });
    const id = await t.queue().enqueue(Plain, '');

    await t.drain([handler(Plain, (_, context) => context.snooze('1h', { hold: 'group' }))]);

    const message = "Cannot snooze with hold: 'plain' has no throttle.";
    expect(await t.get(id)).toMatchObject({ state: 'Failed', errors: [{ name: 'ValidationError', message }] });
  });
});

describe('an override', () => {
  test('reaches a worker that is running, until it is reset', async () => {
    const Call = callOf({ concurrency: 1 });
    const calls = recorder({ waits: true });
    await t.fill(Call, 'a', 5);
    const worker = await t.worker([calls.of(Call)], { pollInterval: '1h' });
    await until(() => calls.started.length === 1);

    await worker.admin.throttles.set('partner', { concurrency: 3 });
    await until(() => calls.started.length === 3);

    expect(await t.throttles().reset('partner')).toBe(true);
    for (const payload of ['a1', 'a2']) calls.end(payload);
    await until(async () => (await t.count('outcome')) === 2);
    await t.drain([calls.of(Call)]);
    expect(calls.started).toHaveLength(3);
  });

  test('gives one group a tier of its own, and may be set before any worker has run', async () => {
    const Call = callOf({ perGroup: hourly(1) });
    const calls = recorder();
    await t.throttles().set('partner', hourly(3), { group: 'b' });
    await t.throttles().set('partner', { rate: null }, { group: 7 });
    await t.fill(Call, ['a', 'b', '7'], 5);

    await t.drain([calls.of(Call)]);

    expect([...calls.groups()].sort().join('')).toBe('77777abbb');
  });

  test('stops a turn that was decided before it', async () => {
    const Call = callOf();
    const calls = recorder();
    await t.fill(Call, 'a', 5);
    beforeClaim(() => t.throttles().set('partner', hourly(2)));

    await t.drain([calls.of(Call)]);

    expect(calls.started).toEqual(['a1', 'a2']);
  });

  test.each([
    [{ concurrency: 0 }, {}, /throttle 'partner'.*concurrency/],
    [{ rate: { max: 1.5, per: '1s' } }, {}, /rate\.max/],
    [{ perGroup: { concurency: 1 } }, {}, /concurency/],
    [{ perGroup: { concurrency: 1 } }, { group: 'a' }, /a group of the throttle 'partner'.*perGroup/],
    [{}, {}, /at least one limit/],
    [{ perGroup: {} }, {}, /at least one limit/],
    [{ concurrency: 1 }, { group: undefined }, /group .* is undefined/],
    [{ concurrency: 1 }, { group: 'g'.repeat(256) }, /group.*255/],
  ])('of %j is refused, and nothing is stored', async (limits, options, reason) => {
    const refusal = t.throttles().set('partner', limits as never, options);

    await expect(refusal).rejects.toThrow(ValidationError);
    await expect(refusal).rejects.toThrow(reason);
    expect(await t.throttles().list()).toEqual([]);
  });
});
