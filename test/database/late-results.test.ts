import { defineMessage, handler, job } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';
import { testLocking } from '../support/sql-server';
import { Chained } from './fixtures/crash-contracts';

const harness = useHarness();
const Task = defineMessage('task');
const enqueue = (type = Task) => harness.host().queue('autocommit').enqueue(type, 1);
const sql = (text: string) => harness.dataSource.query(text);

test('a result that comes after the timeout overwrites nothing', async () => {
  const Slow = defineMessage('slow', { timeout: 100, retry: { maxAttempts: 2 } });
  const resume = gate();
  const signals: AbortSignal[] = [];
  const worker = await harness.worker([handler(Slow, (_, { signal }) => (signals.push(signal), resume.opened))], {
    stuckAfter: 100,
  });
  const failed = await harness.reaches(await enqueue(Slow), 'Failed');
  resume.open();
  await until(() => worker.status()!.consumers[0]!.running === 0);
  await worker.stop();
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
  expect(await harness.get(failed.id)).toEqual(failed);
});

testLocking(
  'a message whose ack is committing as its lease expires is not recovered, and stays Succeeded',
  async () => {
    // With a continuation, the ack comes before the hooks of the commit on both databases.
    const dataSource = await harness.connect();
    const [acknowledged, commit] = [gate(), gate()];
    const run = async () => {
      await sql(`UPDATE ${harness.table('pending')} SET lease_until = '2001-01-01'`);
      dataSource.subscribers.push({ beforeTransactionCommit: () => (acknowledged.open(), commit.opened) });
    };
    const consumers = { default: { maxConcurrentHandlers: 1 } };
    const options = { dataSource, consumers, lease: '1h', instanceId: 'same' };
    const first = await harness.worker([job(Chained, run, { transactional: true })], options);
    const id = await first.jobs('autocommit').schedule(Chained);
    await acknowledged.opened;
    const again = jest.fn();
    const second = await harness.worker([job(Chained, again)], { instanceId: 'same' });
    await second.drain();
    commit.open();
    await first.stop();
    await second.drain();
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1, errors: [] });
    expect(again).not.toHaveBeenCalled();
  },
);

test('while its MessageFailed cannot be written a message is not Failed, and the consumer goes on', async () => {
  const Other = defineMessage('other');
  await sql(`ALTER TABLE ${harness.table('body')} ADD CONSTRAINT refuse CHECK (type <> 'task:failed')`);
  const heard = gate<unknown>();
  const worker = await harness.worker([
    handler(Task, () => Promise.reject(new Error('no'))),
    handler(Task.failed, heard.open),
    handler(Other, () => undefined),
  ]);
  const id = await enqueue();
  await until(() => worker.events.some(({ type }) => type === 'error'));
  await harness.reaches(await enqueue(Other), 'Succeeded');
  expect(await harness.get(id)).toMatchObject({ state: 'InProgress' });
  await sql(`ALTER TABLE ${harness.table('body')} DROP CONSTRAINT refuse`);
  expect(await heard.opened).toMatchObject({ message: { id }, attempts: 3 });
  expect(await harness.get(id)).toMatchObject({ state: 'Failed' });
});
