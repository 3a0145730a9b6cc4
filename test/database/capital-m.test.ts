import { bindOptions, defineJob, defineMessage, defineThrottle, defineWorkflow } from 'typeorm-outbox';
import { handler, job, JobWorker, RetryAfterError, workflow, type Flow } from 'typeorm-outbox';
import { call, dashboardKit } from '../support/dashboard';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Ping = defineMessage('ping');
const Sweep = defineJob('sweep');
const nothing = () => {};
const queue = () => harness.host().queue('autocommit');
const jobs = () => harness.host().jobs('autocommit');
const ADVICE = /would be minutes, not months; write .*'2m' for minutes/;

describe.each<[string, (duration: string) => unknown]>([
  ['the delay of a message', (delay) => queue().enqueue(Ping, undefined, { delay })],
  ['the delay of a job', (delay) => jobs().schedule(Sweep, undefined, { delay })],
  ['a timeout', (timeout) => defineMessage('timed', { timeout })],
  ['retry.baseDelay', (baseDelay) => defineMessage('retried', { retry: { baseDelay } })],
  ['retry.maxDelay', (maxDelay) => harness.host({ retry: { maxDelay } })],
  ['a RetryAfterError', (wait) => new RetryAfterError('Busy', wait)],
  ['a rate', (per) => defineThrottle('mail', { rate: { max: 1, per } })],
  ['misfireThreshold', (misfireThreshold) => jobs().upsertRecurring(Sweep, { cron: '@daily', misfireThreshold })],
  ['stuckAfter', (stuckAfter) => harness.host({ stuckAfter })],
  ['a configuration', (lease) => bindOptions({ config: { lease }, env: {} })],
  ['MESSAGING_LEASE', (lease) => bindOptions({ env: { MESSAGING_LEASE: lease } })],
  ['MESSAGING_RETRY_MAX_DELAY', (delay) => bindOptions({ env: { MESSAGING_RETRY_MAX_DELAY: delay } })],
  ['the period of a JobWorker', (period) => new JobWorker({ period, process: nothing })],
  ['the period of a history', (period) => harness.host().admin.history({ period })],
  ['maxLag', (maxLag) => harness.host().health({ maxLag })],
])('%s', (_, use) => {
  test('refuses a capital M, and says what to write', async () => {
    for (const text of ['2M', ' 2 M ']) await expect(async () => use(text)).rejects.toThrow(ADVICE);
  });

  test('takes minutes that cannot be mistaken', async () => {
    for (const text of ['2m', '2 MIN', '2 Minutes']) await use(text);
  });
});

test('the error offers days for the months only where so many are allowed', async () => {
  await expect(queue().enqueue(Ping, undefined, { delay: '1.1M' })).rejects.toThrow(
    "write '33d' for months or '1.1m' for minutes",
  );
  expect(() => harness.host({ lease: '1M' })).toThrow("write '1m' for minutes");
  expect(await harness.count('pending')).toBe(0);
});

test('a snooze with a capital M fails the attempt', async () => {
  await harness.worker([handler(Ping, (_, { snooze }) => snooze('2M'))], { retry: { maxAttempts: 1 } });
  const message = await harness.reaches(await queue().enqueue(Ping, undefined), 'Failed');
  expect(message.error?.message).toMatch(ADVICE);
});

test.each<[string, (flow: Flow) => Promise<unknown>]>([
  ["a step's timeout", (flow) => flow.step('a', nothing, { timeout: '2M' })],
  ["a step's retry", (flow) => flow.step('a', nothing, { retry: { baseDelay: '2M' } })],
  ["a child's delay", (flow) => flow.run('a', Sweep, undefined, { delay: '2M' })],
  ['a sleep', (flow) => flow.sleep('a', '2M')],
])('a capital M in %s fails the workflow', async (_, run) => {
  const Main = defineWorkflow('main');
  await harness.worker([workflow(Main, async (_, flow) => void (await run(flow))), job(Sweep, nothing)]);
  const message = await harness.reaches(await jobs().schedule(Main), 'Failed');
  expect(message.error?.message).toMatch(ADVICE);
});

test('the dashboard refuses a capital M', async () => {
  const { status, text } = await call(await dashboardKit(harness).serve(), 'GET', { api: 'history', period: '2M' });
  expect({ status, text }).toEqual({ status: 400, text: expect.stringMatching(ADVICE) });
});
