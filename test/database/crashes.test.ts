import { handler, type MessageFailed } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { gate, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';
import { Deposit, Work } from './fixtures/crash-contracts';

const harness = useHarness();
const ledger = useLedger(harness);
const child = (options = {}) =>
  startChild(harness, require.resolve('./fixtures/crash-worker'), { instanceId: 'pod', lease: '1h', ...options });
const queue = () => harness.host().queue('autocommit');
const succeed = handler(Work, () => undefined);

test('killed before its ack, a transactional handler takes effect once, when its lease has expired', async () => {
  const id = await queue().enqueue(Deposit, 1);
  const doomed = child({ lease: '2s' });
  await doomed.says('deposited');
  await doomed.kill();
  await harness.worker([handler(Deposit, (_, { manager }) => ledger.add(manager, 10), { transactional: true })]);
  const done = await harness.reaches(id, 'Succeeded');
  expect(done).toMatchObject({ attempts: 2, errors: [{ name: 'WorkerLostError', instanceId: 'pod' }] });
  expect(await ledger.balance()).toBe(10);
  expect(await harness.count('message')).toBe(1);
});

test('a restart takes back its own claims at once, and charges only those that had a slot', async () => {
  const ids = await queue().enqueueMany(Work, Array(4).fill({ payload: 'hang' }));
  const doomed = child({ consumers: { default: { maxConcurrentHandlers: 1, prefetch: 10 } } });
  await doomed.says('hang');
  await doomed.kill();
  await (await harness.worker([succeed], { instanceId: 'stranger' })).drain();
  expect(await harness.count('message', `owner = 'pod'`)).toBe(4);
  await harness.worker([succeed], { instanceId: 'pod' });
  const done = await Promise.all(ids.map((id) => harness.reaches(id, 'Succeeded')));
  expect(done.map(({ attempts }) => attempts)).toEqual([2, 1, 1, 1]);
});

test('a crash on the last attempt ends Failed, with no further run', async () => {
  const id = await queue().enqueue(Work, 'hang');
  const doomed = child({ lease: '2s' });
  await doomed.says('hang');
  await doomed.kill();
  const heard = gate<MessageFailed>();
  const worker = await harness.worker([succeed, handler(Work.failed, heard.open)], { retry: { maxAttempts: 1 } });
  expect(await heard.opened).toMatchObject({ message: { id }, attempts: 1, error: { name: 'WorkerLostError' } });
  expect(await harness.get(id)).toMatchObject({ state: 'Failed', attempts: 1 });
  expect(worker.events.filter((event) => event.type === 'started' && event.id === id)).toEqual([]);
});

test('a message that kills its process ends Failed after three runs, and its neighbours succeed', async () => {
  const poison = await queue().enqueue(Work, 'poison');
  const neighbours = await queue().enqueueMany(Work, Array(3).fill({ payload: 'neighbour' }));
  for (let run = 0; run < 3; run++) {
    const doomed = child();
    await doomed.says('poison');
    expect(await doomed.exited).toBe('SIGKILL');
  }
  await harness.worker([succeed, handler(Work.failed, () => undefined)], { instanceId: 'pod' });
  expect(await harness.reaches(poison, 'Failed')).toMatchObject({ attempts: 3, errors: { length: 3 } });
  for (const id of neighbours) await harness.reaches(id, 'Succeeded');
  expect(await harness.count('message', `type = 'work:failed'`)).toBe(1);
}, 120_000);

test('after stop() the process ends by itself, although a handler never returns', async () => {
  const [hung] = await queue().enqueueMany(Work, [{ payload: 'hang' }, { payload: 'quick' }]);
  const worker = child({ shutdownTimeout: 100, pollInterval: '1h' });
  await Promise.all([worker.says('started'), worker.says('hang')]);
  await until(() => harness.count('message', `state = 'Succeeded'`));
  worker.signal('SIGTERM');
  expect({ exitCode: await worker.exited, output: worker.output() }).toEqual({ exitCode: 0, output: '' });
  expect(await harness.get(hung!)).toMatchObject({ state: 'New', attempts: 0 });
  expect(await harness.count('instance')).toBe(0);
});
