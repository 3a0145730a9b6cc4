import { defineMessage, handler, type HandlerContext } from 'typeorm-outbox';
import { aborted, gate, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const Deposit = defineMessage('deposit');
const Receipt = defineMessage('receipt');
const transactional = { transactional: true };
const enqueue = (type = Deposit) => harness.host().queue('autocommit').enqueue(type, 1);
const enqueueMany = (count: number, stream = 'default') =>
  harness
    .host({ streams: [stream] })
    .queue('autocommit')
    .enqueueMany(Deposit, Array(count).fill({ payload: 1, stream }));
const effects = async () => ({
  balance: await ledger.balance(),
  receipts: await harness.count('message', `type = 'receipt'`),
});

async function deposit({ manager, queue }: HandlerContext) {
  await ledger.add(manager, 10);
  await queue.enqueue(Receipt, 1);
}

async function depositOnThirdAttempt(_: unknown, context: HandlerContext) {
  await deposit(context);
  if (context.attempt < 3) throw new Error('after the writes');
}

test('the writes, what is enqueued and the acknowledgement commit once, however many attempts it takes', async () => {
  await harness.worker([handler(Deposit, depositOnThirdAttempt, transactional)]);
  await harness.reaches(await enqueue(), 'Succeeded');
  expect(await effects()).toEqual({ balance: 10, receipts: 1 });
});

test('without transactional, the writes of each attempt stay', async () => {
  await harness.worker([handler(Deposit, depositOnThirdAttempt)]);
  await harness.reaches(await enqueue(), 'Succeeded');
  expect(await effects()).toEqual({ balance: 30, receipts: 3 });
});

test('a savepoint that the handler rolls back takes only its own part', async () => {
  const run = async (_: unknown, context: HandlerContext) => {
    const undone = context.manager.transaction(() => deposit(context).then(() => Promise.reject(new Error())));
    await undone.catch(() => deposit(context));
  };
  await harness.worker([handler(Deposit, run, transactional)]);
  expect(await harness.reaches(await enqueue(), 'Succeeded')).toMatchObject({ attempts: 1 });
  expect(await effects()).toEqual({ balance: 10, receipts: 1 });
});

test('a handler that ends the transaction itself is not acknowledged', async () => {
  await harness.worker([
    handler(Deposit, (_, { manager }) => manager.queryRunner!.rollbackTransaction(), transactional),
  ]);
  const { error } = await harness.reaches(await enqueue(), 'Failed');
  expect(error!.message).toContain('ended its transaction itself');
});

test('a late worker changes nothing, and its transaction rolls back', async () => {
  const [running, resume] = [gate(), gate()];
  const slow = (_: unknown, context: HandlerContext) => (running.open(), resume.opened.then(() => deposit(context)));
  // A listener that connects causes a renewal, and recovery at start passes over a row that is being renewed.
  const consumers = { default: { maxConcurrentHandlers: 1 } };
  const options = { instanceId: 'same', lease: '1h', notifications: false, consumers };
  const late = await harness.worker([handler(Deposit, slow, transactional)], options);
  const id = await enqueue();
  await running.opened;
  await harness.worker([handler(Deposit, (_, context) => deposit(context), transactional)], options);
  const done = await harness.reaches(id, 'Succeeded');
  resume.open();
  await until(() => late.events.some(({ type }) => type === 'lost'));
  expect(await effects()).toEqual({ balance: 10, receipts: 1 });
  expect(await harness.get(id)).toEqual(done);
});

test('a handler that ignores its timeout is cut off and rolled back, and keeps its slot until it returns', async () => {
  const Slow = defineMessage('slow', { timeout: 1000, retry: { maxAttempts: 1 } });
  const resume = gate();
  const lateWrites: Promise<unknown>[] = [];
  const stubborn = async (_: unknown, context: HandlerContext) => {
    const write = () => [ledger.add(context.manager, 10), context.queue.enqueue(Receipt, 1)];
    await Promise.allSettled(write());
    await aborted(context.signal);
    for (let n = 0; n < 20; n++) await Promise.allSettled(write());
    await resume.opened;
    lateWrites.push(...write().map((written) => written.catch(() => 'refused')));
  };
  const worker = await harness.worker([handler(Slow, stubborn, transactional), handler(Deposit, () => undefined)], {
    consumers: { default: { maxConcurrentHandlers: 1 } },
  });
  const id = await enqueue(Slow);
  const failed = await harness.reaches(id, 'Failed');
  const next = await enqueue();
  await until(() => worker.status()!.consumers[0]!.overdue.length > 0);
  expect(worker.status()!.consumers).toMatchObject([{ running: 1, overdue: [{ id, type: 'slow' }] }]);
  expect(await harness.get(next)).toMatchObject({ state: 'New' });

  resume.open();
  await harness.reaches(next, 'Succeeded');
  expect(await Promise.all(lateWrites)).toEqual(['refused', 'refused']);
  expect(await effects()).toEqual({ balance: 0, receipts: 0 });
  expect(await harness.get(id)).toEqual({ ...failed, error: expect.objectContaining({ name: 'TimeoutError' }) });
});

describe('several handlers of one type', () => {
  test('run in order as one attempt, so a failure repeats the earlier and skips the later', async () => {
    const calls: string[] = [];
    const step = (name: string) =>
      handler(Deposit, async (_, { attempt }) => {
        await new Promise(setImmediate);
        calls.push(name + attempt);
        if (name === 'b' && attempt === 1) throw new Error();
      });
    await harness.worker(['a', 'b', 'c'].map(step));
    expect(await harness.reaches(await enqueue(), 'Succeeded')).toMatchObject({ attempts: 2 });
    expect(calls).toEqual(['a1', 'b1', 'a2', 'b2', 'c2']);
  });

  test('share one transaction, which those that are not transactional stay out of', async () => {
    await harness.worker([
      handler(Deposit, (_, { manager }) => ledger.add(manager, 100), transactional),
      handler(Deposit, (_, { manager }) => ledger.add(manager, 1)),
      handler(Deposit, depositOnThirdAttempt, transactional),
    ]);
    await harness.reaches(await enqueue(), 'Succeeded');
    expect(await effects()).toEqual({ balance: 113, receipts: 1 });
  });
});

describe('the pool', () => {
  const wide = { maxConcurrentHandlers: 10 };

  test.each([
    ['two consumers', [{ default: wide, other: wide }]],
    ['consumers that prefetch', [{ default: { ...wide, prefetch: 5 }, other: { prefetch: 5 } }]],
    ['two hosts on one DataSource', [{ default: wide }, { other: wide }]],
  ])('is never filled by the handlers of %s, so they can also use it directly', async (_, hosts) => {
    const dataSource = await harness.connect({ poolSize: 3 });
    let running = 0;
    let most = 0;
    const run = async (_message: unknown, { manager }: HandlerContext) => {
      most = Math.max(most, ++running);
      await until(() => most > 1);
      if (most < 3) await dataSource.query('SELECT 1');
      await ledger.add(manager, 1);
      running--;
    };
    const handlers = [handler(Deposit, run, transactional)];
    for (const consumers of hosts) await harness.worker(handlers, { dataSource, streams: ['other'], consumers });
    await Promise.all([enqueueMany(15), enqueueMany(15, 'other')]);
    await until(async () => (await harness.count('message', `state = 'Succeeded' AND attempts = 1`)) === 30);
    expect({ mostAtOnce: most, balance: await ledger.balance() }).toEqual({ mostAtOnce: 2, balance: 30 });
  });

  test('while exhausted costs no attempt, timeout or lease', async () => {
    const Quick = defineMessage('quick', { timeout: '2s', retry: { maxAttempts: 1 } });
    const dataSource = await harness.connect({ poolSize: 2 });
    const worker = await harness.worker([handler(Quick, () => undefined, transactional)], { dataSource, lease: '2s' });
    const hogs = [dataSource.createQueryRunner(), dataSource.createQueryRunner()];
    for (const hog of hogs) await hog.startTransaction();
    const id = await enqueue(Quick);
    await harness.reaches(id, 'InProgress');
    const since = Date.now();
    await until(() => +worker.status()!.leasesRenewedAt! > since + 2500);
    for (const hog of hogs) await hog.rollbackTransaction().then(() => hog.release());
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1, errors: [] });
  });
});
