// A worker gives only so many ordering keys a head with each claim. An urgent message must not wait for the others.
import { defineMessage, handler, NonRetryableError } from 'typeorm-outbox';
import { gate, useHarness } from '../support/harness';

const harness = useHarness();
const Change = defineMessage<string>('change');
const URGENT = { orderingKey: 'urgent', priority: 10 };
const queue = () => harness.host().queue('autocommit');

function enqueueBacklog() {
  const items = Array.from({ length: 1500 }, (_, n) => ({ payload: 'usual', orderingKey: `key ${n}` }));
  return queue().enqueueMany(Change, items);
}

/** Starts a worker with one slot. It holds each message that is called 'held' until `release`. */
async function startWorker() {
  const started: string[] = [];
  const [holding, released, finished] = [gate(), gate(), gate()];
  const run = handler(Change, async ({ payload }) => {
    started.push(payload);
    if (payload === 'fails') throw new NonRetryableError('On purpose.');
    if (payload === 'last') finished.open();
    if (payload !== 'held') return;
    holding.open();
    await released.opened;
  });
  await harness.worker([run], { consumers: { default: { maxConcurrentHandlers: 1 } } });
  const untilLast = () => finished.opened.then(() => started.slice(0, started.indexOf('last') + 1));
  return { holding: holding.opened, release: released.open, untilLast };
}

test.each(['succeeds', 'fails'])('the second urgent message of a key follows a first that %s', async (first) => {
  await enqueueBacklog();
  await queue().enqueue(Change, first, URGENT);
  await queue().enqueue(Change, 'last', URGENT);
  expect(await (await startWorker()).untilLast()).toEqual([first, 'last']);
});

test.each(['cancel', 'delete'] as const)(
  'an urgent message is next after a %s of the head before it',
  async (action) => {
    const head = await queue().enqueue(Change, 'never', { orderingKey: 'urgent', delay: '1h' });
    await queue().enqueue(Change, 'last', URGENT);
    await queue().enqueue(Change, 'held');
    const worker = await startWorker();
    await worker.holding;
    await enqueueBacklog();
    await harness.host().admin[action](head);
    worker.release();
    expect(await worker.untilLast()).toEqual(['held', 'last']);
  },
);

test('an urgent message keeps its priority when an operator retries it', async () => {
  const id = await queue().enqueue(Change, 'last', URGENT);
  await queue().cancel(id);
  await queue().enqueue(Change, 'held');
  const worker = await startWorker();
  await worker.holding;
  await enqueueBacklog();
  await harness.host().admin.retry(id);
  worker.release();
  expect(await worker.untilLast()).toEqual(['held', 'last']);
});
