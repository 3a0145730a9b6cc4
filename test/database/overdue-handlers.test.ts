import { setTimeout as sleep } from 'node:timers/promises';
import { batchHandler, defineMessage, defineThrottle, defineWorkflow, handler, workflow } from 'typeorm-outbox';
import { gate, until, useHarness, type TestHost } from '../support/harness';

const harness = useHarness();
const queue = () => harness.host().queue('autocommit');
const jobs = () => harness.host().jobs('autocommit');
const overdueOf = (worker: TestHost) => worker.status()!.consumers[0]!.overdue;
const oneAtATime = defineThrottle('one', { concurrency: 1 });
const ONCE = { timeout: 50, retry: { maxAttempts: 1 } };
const TWICE = { timeout: 50, retry: { maxAttempts: 2 } };

/** A function that ignores its signal and outlasts a timeout of 50 ms, and the most calls of it that ran at once. */
function stubborn() {
  const seen = { calls: 0, most: 0 };
  let running = 0;
  const run = async () => {
    seen.calls++;
    seen.most = Math.max(seen.most, ++running);
    await sleep(400);
    running--;
  };
  return { seen, run };
}

describe('a handler that ignores its timeout', () => {
  test('keeps its place in a throttle', async () => {
    const Slow = defineMessage('slow', { ...ONCE, throttle: oneAtATime });
    const { seen, run } = stubborn();
    const ids = await queue().enqueueMany(Slow, Array(3).fill({ payload: 1 }));
    await Promise.all([harness.worker([handler(Slow, run)]), harness.worker([handler(Slow, run)])]);
    for (const id of ids) expect((await harness.reaches(id, 'Failed')).error!.name).toBe('TimeoutError');
    expect(seen).toEqual({ calls: 3, most: 1 });
  });

  test('keeps its ordering key', async () => {
    const Slow = defineMessage('slow', ONCE);
    const { seen, run } = stubborn();
    await queue().enqueue(Slow, 1, { orderingKey: 'k' });
    const last = await queue().enqueue(Slow, 2, { orderingKey: 'k' });
    await harness.worker([handler(Slow, run)]);
    await harness.reaches(last, 'Failed');
    expect(seen).toEqual({ calls: 2, most: 1 });
  });

  const Slow = defineMessage('slow', TWICE);
  test.each([
    ['plain', (run: () => unknown) => handler(Slow, run)],
    ['transactional', (run: () => unknown) => handler(Slow, run, { transactional: true })],
    ['for batches', (run: () => unknown) => batchHandler(Slow, run, { size: 10 })],
  ])('is not retried beside itself: %s', async (_, handlerOf) => {
    const { seen, run } = stubborn();
    const id = await queue().enqueue(Slow, 1);
    await harness.worker([handlerOf(run)]);
    expect(await harness.reaches(id, 'Failed')).toMatchObject({ attempts: 2 });
    expect(seen).toEqual({ calls: 2, most: 1 });
  });

  test('is reported at once, and keeps its claim for longer than a lease', async () => {
    const hold = gate();
    const onError = jest.fn();
    const id = await queue().enqueue(Slow, 1);
    const slow = handler(Slow, (_, { attempt }) => attempt === 1 && hold.opened);
    const worker = await harness.worker([slow], { onError, lease: '2s' });
    await until(() => onError.mock.calls.length > 0);
    const since = Date.now();
    await until(() => +worker.status()!.leasesRenewedAt! > since + 2200);
    expect(overdueOf(worker)).toEqual([{ id, type: 'slow' }]);
    expect(await harness.get(id)).toMatchObject({ state: 'InProgress', attempts: 1 });
    hold.open();
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ errors: [{ name: 'TimeoutError' }] });
  });

  test('holds up its retry for no more than stuckAfter', async () => {
    const starts: number[] = [];
    const id = await queue().enqueue(Slow, 1);
    const slow = handler(Slow, () => starts.push(performance.now()) === 1 && new Promise(() => undefined));
    const worker = await harness.worker([slow], { stuckAfter: 700 });
    await harness.reaches(id, 'Succeeded');
    expect(starts[1]! - starts[0]!).toBeGreaterThanOrEqual(700);
    expect(overdueOf(worker)).toEqual([{ id, type: 'slow' }]);
  });

  test('can be cancelled at once if only its retry waits', async () => {
    const id = await queue().enqueue(Slow, 1);
    const worker = await harness.worker([handler(Slow, () => new Promise(() => undefined))]);
    await until(() => overdueOf(worker).length > 0);
    await queue().cancel(id);
    expect(await harness.reaches(id, 'Cancelled')).toMatchObject({ attempts: 1 });
  });

  test('keeps its ordering key when it is cancelled', async () => {
    const { seen, run } = stubborn();
    const first = await queue().enqueue(Slow, 1, { orderingKey: 'k' });
    await queue().enqueue(Slow, 2, { orderingKey: 'k' });
    await harness.worker([handler(Slow, run)]);
    await until(() => seen.calls > 0);
    await queue().cancel(first);
    await until(() => seen.calls > 1);
    expect(seen.most).toBe(1);
  });

  test('has its timeout recorded when the worker stops', async () => {
    const id = await queue().enqueue(Slow, 1);
    const worker = await harness.worker([handler(Slow, () => new Promise(() => undefined))]);
    await until(() => overdueOf(worker).length > 0);
    await worker.stop();
    expect(await harness.get(id)).toMatchObject({ state: 'New', attempts: 1, errors: [{ name: 'TimeoutError' }] });
  });

  test('is waited for by drain(), which then runs the retry', async () => {
    const { seen, run } = stubborn();
    await queue().enqueue(Slow, 1);
    await harness.host({ handlers: [handler(Slow, run)], consumers: { default: {} }, shutdownTimeout: '20s' }).drain();
    expect(seen).toEqual({ calls: 2, most: 1 });
  });
});

describe("a workflow's step that ignores its timeout", () => {
  const Flow = defineWorkflow('flow');

  test('keeps the slot, and shows as overdue', async () => {
    const { seen, run } = stubborn();
    const ids = await jobs().scheduleMany(Flow, Array(3).fill({ params: undefined }));
    const worker = await harness.worker([workflow(Flow, (_, flow) => flow.step('slow', run, ONCE))], {
      consumers: { default: { maxConcurrentHandlers: 1 } },
    });
    const shown = new Set<string>();
    await until(async () => {
      for (const { id } of overdueOf(worker)) shown.add(id);
      return (await harness.count('pending')) === 0;
    });
    expect(seen).toEqual({ calls: 3, most: 1 });
    expect(ids).toEqual(expect.arrayContaining([...shown]));
    expect(shown.size).toBeGreaterThan(0);
  });

  test.each([
    ['alone', 0],
    ['while another step keeps the run going', 1200],
  ])('is not retried beside itself: %s', async (_, siblingMillis) => {
    const { seen, run } = stubborn();
    const id = await jobs().schedule(Flow, undefined);
    const both = workflow(Flow, (_, flow) =>
      Promise.all([flow.step('slow', run, TWICE), flow.step('sibling', () => sleep(siblingMillis))]),
    );
    await Promise.all([harness.worker([both]), harness.worker([both])]);
    expect(await harness.reaches(id, 'Failed')).toMatchObject({ attempts: 1, error: { name: 'StepFailedError' } });
    expect(seen).toEqual({ calls: 2, most: 1 });
  });

  test("is not run again beside itself after the workflow's own timeout", async () => {
    const Timed = defineWorkflow('timed', { ...TWICE, timeout: 250 });
    const starts: number[] = [];
    const step = () => starts.push(performance.now()) === 1 && sleep(1000);
    const id = await jobs().schedule(Timed, undefined);
    await harness.worker([workflow(Timed, (_, flow) => flow.step('slow', step))]);
    await harness.host().admin.waitFor(id, { timeout: '40s' });
    // On a slow machine the timeout can pass before the step begins.
    if (starts.length > 1) expect(starts[1]! - starts[0]!).toBeGreaterThanOrEqual(990);
  });

  test('does not hold up a workflow that has caught its final failure', async () => {
    const id = await jobs().schedule(Flow, undefined);
    const goesOn = workflow(Flow, async (_, flow) => {
      await flow.step('hang', () => new Promise(() => undefined), ONCE).catch(() => undefined);
      await flow.sleep('rest', 100);
    });
    const worker = await harness.worker([goesOn]);
    await harness.reaches(id, 'Succeeded');
    expect(overdueOf(worker)).toEqual([{ id, type: 'flow' }]);
  });
});
