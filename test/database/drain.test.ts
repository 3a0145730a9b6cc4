import { defineJob, defineMessage, handler, job } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';

const harness = useHarness();
const Task = defineMessage<number>('task');
const queue = () => harness.host({ notifications: false }).queue('autocommit');

describe.each([
  ['the only slot', { maxConcurrentHandlers: 1 }, {}],
  ["its type's only place", {}, { maxConcurrency: 1 }],
])('with a handler that ignores its timeout in %s', (_, consumer, cap) => {
  const Slow = defineJob<number>('slow', { timeout: 500, ...cap });

  async function setUp(shutdownTimeout: string) {
    const resume = gate();
    const handlers = [job(Slow, (n) => n === 1 && resume.opened)];
    const host = harness.host({ handlers, consumers: { default: consumer }, shutdownTimeout });
    harness.onCleanup(resume.open);
    const jobs = host.jobs('autocommit');
    return { host, resume: resume.open, stuck: await jobs.schedule(Slow, 1), next: await jobs.schedule(Slow, 2) };
  }

  test('drain rejects after shutdownTimeout, and names the message', async () => {
    const { host, stuck, next } = await setUp('200ms');
    await expect(host.drain()).rejects.toThrow(`ignored their signal still take up its places: 'slow' ${stuck}.`);
    expect(await harness.get(next)).toMatchObject({ state: 'New', attempts: 0 });
  });

  test('drain goes on if it returns before that', async () => {
    const { host, resume, next } = await setUp('1h');
    const drained = host.drain();
    await until(() => host.events.some(({ type }) => type === 'failed'));
    resume();
    await drained;
    expect(await harness.get(next)).toMatchObject({ state: 'Succeeded' });
  });
});

test("drain rejects if a handler's transaction cannot begin, and the message keeps its attempt", async () => {
  const dataSource = await harness.connect();
  const run = jest.fn();
  const handlers = [handler(Task, run, { transactional: true })];
  const host = harness.host({ dataSource, handlers, consumers: { default: {} } });
  const id = await queue().enqueue(Task, 1);
  dataSource.subscribers.push({ beforeTransactionStart: () => Promise.reject(new Error('no transactions today')) });

  await expect(host.drain()).rejects.toThrow('no transactions today');

  expect(run).not.toHaveBeenCalled();
  expect(await harness.get(id)).toMatchObject({ state: 'New', attempts: 0 });
});

test('drain serves a cancel request that frees an ordering key', async () => {
  const run = jest.fn();
  const worker = await harness.worker([handler(Task, ({ payload }) => run(payload))], {
    lease: '1h',
    notifications: false,
  });
  const head = await queue().enqueue(Task, 1, { orderingKey: 'k', delay: '1h' });
  await queue().enqueue(Task, 2, { orderingKey: 'k' });
  await worker.drain();
  // What is left when a cancel commits just after its message has gone back to New.
  await harness.dataSource.query(`INSERT INTO ${harness.table('cancel_request')} (message_id) VALUES ('${head}')`);

  await worker.drain();

  expect(run.mock.calls).toEqual([[2]]);
  expect(await harness.get(head)).toMatchObject({ state: 'Cancelled' });
});
