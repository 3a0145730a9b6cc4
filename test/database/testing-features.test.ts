import { batchHandler, defineJob, defineMessage, defineSignal, defineThrottle, defineWorkflow } from 'typeorm-outbox';
import { handler, job, workflow, type MessagingOptions } from 'typeorm-outbox';
import { createTestKit } from 'typeorm-outbox/testing';
import { z } from 'zod';
import { useHarness } from '../support/harness';

const harness = useHarness();
const HOUR = 3_600_000;
const NEW_YEAR = '2100-01-01T00:00:00Z';
const NOTHING = { succeeded: 0, failures: [] };
const Flow = defineWorkflow('flow', { result: z.any() });
const Double = defineJob('double', { schema: z.number(), result: z.number() });
const Approved = defineSignal<string>('approved');

describe.each([
  ['a host that is not started', false],
  ['a started host', true],
])('with %s', (_, isStarted) => {
  async function setUp(handlers: MessagingOptions['handlers'], options: Partial<MessagingOptions> = {}) {
    // No poll comes to the kit's help.
    const host = harness.host({ handlers, consumers: { default: {} }, pollInterval: '1m', ...options });
    const kit = createTestKit(host);
    if (isStarted) await host.start();
    await kit.reset({ now: NEW_YEAR });
    harness.onCleanup(() => kit.reset());
    const hour = async () => Math.floor(((await kit.now()).getTime() - Date.parse(NEW_YEAR)) / HOUR);
    return { kit, host, hour, queue: host.queue('autocommit'), jobs: host.jobs('autocommit') };
  }

  test('a rate lets its share start in each period that passes, and the rest is no mistake', async () => {
    const Call = defineMessage('call', { throttle: defineThrottle('partner', { rate: { max: 2, per: '1h' } }) });
    const hours: number[] = [];
    const { kit, host, queue, hour } = await setUp([handler(Call, async () => hours.push(await hour()))]);
    await queue.enqueueMany(Call, Array(9).fill({ payload: null }));

    expect((await kit.drain()).succeeded).toBe(2);
    expect(await kit.drain()).toEqual(NOTHING);
    await kit.advance('3.5h');

    expect(hours).toEqual([0, 0, 1, 1, 2, 2, 3, 3]);
    expect(host.logs).toEqual([]);
  });

  test("each group's rate has its own period, and reset forgets the starts", async () => {
    const throttle = defineThrottle('partner', { perGroup: { rate: { max: 1, per: '3h' } } });
    const Call = defineMessage<string>('call', { throttle });
    const calls: string[] = [];
    const { kit, queue, hour } = await setUp([handler(Call, async (m) => calls.push(m.payload + (await hour())))]);
    for (const group of 'aabb') await queue.enqueue(Call, group, { group, ...(group === 'b' && { delay: '1h' }) });

    await kit.advance('5.5h');
    await kit.reset({ now: NEW_YEAR });
    await queue.enqueue(Call, 'b', { group: 'b' });
    await kit.drain();

    expect(calls).toEqual(['a0', 'b1', 'a3', 'b4', 'b0']);
  });

  test('a hold ends at its time, also once the message that asked for it is gone', async () => {
    const Call = defineMessage<string>('call', { throttle: defineThrottle('partner', { concurrency: 1 }) });
    const hours: number[] = [];
    const { kit, queue, hour } = await setUp([
      handler(Call, async ({ payload }, { snooze }) =>
        payload === 'refused' ? snooze('2h', { hold: 'all' }) : hours.push(await hour()),
      ),
    ]);
    const refused = await queue.enqueue(Call, 'refused');
    await queue.enqueue(Call, 'next');

    expect(await kit.drain()).toEqual(NOTHING);
    await queue.cancel(refused);
    await kit.advance('9h');

    expect(hours).toEqual([2]);
  });

  test('a workflow goes through its children, sleeps, signals and timeouts, and a wait is no mistake', async () => {
    const { kit, host, jobs, hour } = await setUp([
      job(Double, (n) => n * 2),
      workflow(Flow, async (_, flow) => {
        const doubled = await flow.map('load', Double, [1, 2]);
        await flow.sleep('night', '8h');
        const woke = await flow.step('woke', hour);
        const first = await flow.waitFor('first', Approved);
        const second = await flow.waitFor('second', Approved, { timeout: '3d' });
        return { doubled, woke, first, second, ended: await flow.step('ended', hour) };
      }),
    ]);
    const id = await jobs.schedule(Flow);
    const waitsFor = async () => (await host.admin.get(id))!.waitingFor!.map(({ name }) => name);

    expect((await kit.drain()).succeeded).toBe(2);
    expect(await kit.drain()).toEqual(NOTHING);
    expect(await waitsFor()).toEqual(['night']);
    expect(await kit.advance('10h')).toEqual(NOTHING);
    expect(await waitsFor()).toEqual(['first']);
    await jobs.signal(id, Approved, 'ada');
    expect(await kit.drain()).toEqual(NOTHING);
    expect(await waitsFor()).toEqual(['second']);
    expect((await kit.advance('30d')).succeeded).toBe(1);

    expect(await host.resultOf(Flow, id)).toEqual({ doubled: [2, 4], woke: 8, first: 'ada', ended: 82 });
    expect(host.logs).toEqual([]);
  });

  test("a step's failed attempt is a failure, and the clock moves its backoff", async () => {
    const retry = { maxAttempts: 2, backoff: 'fixed', baseDelay: '1h', maxDelay: '1h' } as const;
    const charge = () => Promise.reject(new RangeError('declined'));
    const onError = jest.fn();
    const { kit, jobs } = await setUp(
      [workflow(Flow, (_, flow) => flow.step('charge', charge, { retry }).catch(() => 'refunded'))],
      { onError },
    );
    const id = await jobs.schedule(Flow);

    await expect(kit.drain()).rejects.toThrow(
      `${id}, step 'charge', attempt 1 (will be retried): RangeError: declined`,
    );
    expect(await kit.advance('2h', { allowFailures: true })).toMatchObject({
      succeeded: 1,
      failures: [{ id, step: 'charge', attempt: 2, willRetry: false }],
    });
    expect(onError).toHaveBeenCalledTimes(2);
  });

  test('a child that has no handler is named', async () => {
    const { kit, host, jobs } = await setUp([workflow(Flow, (_, flow) => flow.run('child', Double, 1))]);
    await jobs.schedule(Flow);
    await kit.drain();
    expect(host.logs).toEqual([expect.stringContaining("'double' is due, but has no handler here")]);
  });

  test('a batch does not wait to be full, and its messages count one by one', async () => {
    const Changed = defineMessage<number>('changed', { retry: { maxAttempts: 1 } });
    const index = batchHandler(Changed, (all, { fail }) => fail(all[1]!, new Error('no')), { size: 50, wait: '1h' });
    const { kit, queue } = await setUp([index]);
    const ids = await queue.enqueueMany(Changed, Array(3).fill({ payload: 1 }));
    expect(await kit.drain({ allowFailures: true })).toMatchObject({ succeeded: 2, failures: [{ id: ids[1] }] });
  });
});
