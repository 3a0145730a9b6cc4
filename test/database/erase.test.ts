import {
  batchHandler,
  defineEvent,
  defineJob,
  defineMessage,
  defineSignal,
  defineWorkflow,
  handler,
  job,
  ValidationError,
  workflow,
} from 'typeorm-outbox';
import { createRecorder } from 'typeorm-outbox/testing';
import { z } from 'zod';
import { aborted, gate, until, useHarness } from '../support/harness';
import { testLocking } from '../support/sql-server';
import { openTransaction } from './fixtures/open-transaction';

const t = useHarness();
const Note = defineMessage<string>('note', { retry: { maxAttempts: 1 } });
const queue = () => t.host().queue('autocommit');
const jobs = () => t.host().jobs('autocommit');
const admin = () => t.host().admin;
const drain = (handlers: object[], options = {}) =>
  t.host({ handlers, consumers: { default: {} }, ...options }).drain();

const TABLES =
  'body pending outcome attempt_error job_result job_progress workflow_step workflow_child workflow_signal';

/** The tables in which any row holds this text. */
async function tablesWith(text: string) {
  const found: string[] = [];
  for (const table of TABLES.split(' ')) {
    const cells = (await t.dataSource.query(`SELECT * FROM ${t.table(table)}`)).flatMap(Object.values);
    const texts = cells.map((cell) => (Buffer.isBuffer(cell) ? String(cell) : cell));
    if (JSON.stringify(texts).includes(text)) found.push(table);
  }
  return found;
}

const fail = (text: string) => Promise.reject(new Error(text));

describe('erase', () => {
  test("removes one user's messages in every state, with their notices and deliveries", async () => {
    const Joined = defineEvent<string>('joined');
    const handlers = [
      handler(Note, ({ payload }) => fail(payload)),
      handler(Note.failed, () => {}),
      handler(Joined.subscription('mail'), () => {}),
    ];
    await drain(handlers);
    for (const userId of ['secret', 'other']) {
      await queue().enqueue(Note, userId, { userId });
      await queue().enqueue(Note, userId, { userId, delay: '1h' });
      await queue().publish(Joined, userId, { userId });
    }
    await drain(handlers);

    expect(await admin().erase({ userId: 'secret' })).toEqual({ erased: 5, remaining: 0 });

    expect(await tablesWith('secret')).toEqual([]);
    expect(await admin().count({ userId: 'other' })).toBe(5);
  });

  test("follows a workflow to its children, their children and their notices, which lack the user's id", async () => {
    const Leaf = defineJob('leaf', { schema: z.string(), result: z.string() });
    const [Branch, Root] = [defineWorkflow<string>('branch'), defineWorkflow<string>('root')];
    const [Sent, Never] = [defineSignal<string>('sent'), defineSignal('never')];
    const worker = await t.worker([
      job(Leaf, async (text, { progress }) => (await progress({ text }), text.endsWith('!') ? fail(text) : text)),
      handler(Leaf.failed, () => {}),
      workflow(Branch, async (text, flow) => {
        await flow.map('leaves', Leaf, [text, `${text}!`], { onFailure: 'continue' });
        await flow.waitFor('never', Never);
      }),
      workflow(Root, async (text, flow) => flow.run('branch', Branch, await flow.step('copy', () => text))),
    ]);
    await jobs().signal(await jobs().schedule(Root, 'secret', { userId: 7 }), Sent, 'secret');
    await until(async () => (await t.count('workflow_step', `name = 'never'`)) + (await t.count('outcome')) === 4);
    await worker.stop();
    expect(await tablesWith('secret')).toHaveLength(8);

    expect(await admin().erase({ userId: 7 })).toEqual({ erased: 5, remaining: 0 });

    for (const table of TABLES.split(' ')) expect({ table, rows: await t.count(table) }).toEqual({ table, rows: 0 });
  });

  test("takes a child's result from a parent that is not erased", async () => {
    const [Export, All] = [defineJob('export', { result: z.string() }), defineWorkflow('all')];
    const id = await jobs().schedule(All);
    await drain([
      job(Export, () => 'secret'),
      workflow(All, (_, flow) => flow.run('a', Export, undefined, { userId: 7 })),
    ]);

    expect(await admin().erase({ userId: 7 })).toEqual({ erased: 1, remaining: 0 });

    expect(await tablesWith('secret')).toEqual([]);
    expect((await t.get(id))!.state).toBe('Succeeded');
  });

  test("takes a child's error from the step of a parent that is not erased", async () => {
    const [Export, All] = [defineJob('export'), defineWorkflow('all')];
    await jobs().schedule(All);
    await drain([
      job(Export, () => fail('secret')),
      workflow(All, (_, flow) => flow.run('a', Export, undefined, { userId: 7 }).catch(() => undefined)),
    ]);

    expect(await admin().erase({ userId: 7 })).toEqual({ erased: 1, remaining: 0 });

    expect(await tablesWith('secret')).toEqual([]);
  });

  test('finds a child that the retry of a workflow has revived, and the notice of each failure', async () => {
    const [Export, All] = [defineJob<string>('export'), defineWorkflow<string>('all')];
    const handlers = [
      job(Export, fail),
      handler(Export.failed, () => {}),
      workflow(All, (text, flow) => flow.run('a', Export, text)),
    ];
    const id = await jobs().schedule(All, 'secret', { userId: 7 });
    await drain(handlers);
    await admin().retry(id);
    await drain(handlers);

    expect(await admin().erase({ userId: 7 })).toEqual({ erased: 4, remaining: 0 });

    expect(await tablesWith('secret')).toEqual([]);
  });

  test('stops a running handler, and finds what that enqueues on its way out', async () => {
    const started = gate();
    await t.worker([
      handler(Note, async (_, { signal, queue }) => {
        started.open();
        await aborted(signal);
        await queue.enqueue(Note, 'secret', { delay: '1h' });
      }),
    ]);
    await queue().enqueue(Note, 'secret', { tenantId: 'acme' });
    await started.opened;

    expect(await admin().erase({ tenantId: 'acme' }, { timeout: '40s' })).toEqual({ erased: 2, remaining: 0 });
  });

  test('counts a child that ignores its signal, keeps the way to it, and goes on when called again', async () => {
    const [Slow, Parent] = [defineJob('slow'), defineWorkflow('parent')];
    const [started, finish] = [gate(), gate()];
    const slow = job(Slow, () => (started.open(), finish.opened));
    await t.worker([slow, workflow(Parent, (_, flow) => flow.run('child', Slow))]);
    const id = await jobs().schedule(Parent, undefined, { entityId: 'e' });
    await Promise.all([started.opened, until(async () => (await t.get(id))!.waitingFor)]);

    expect(await admin().erase({ entityId: 'e' }, { timeout: 0 })).toEqual({ erased: 0, remaining: 2 });
    finish.open();

    expect(await admin().erase({ entityId: 'e' }, { timeout: '40s' })).toEqual({ erased: 2, remaining: 0 });
  });

  test('goes through more messages than one transaction takes', async () => {
    await queue().enqueueMany(Note, Array(1001).fill({ payload: 'secret', tenantId: 'acme' }));
    expect(await admin().erase({ tenantId: 'acme' })).toEqual({ erased: 1001, remaining: 0 });
  });
});

describe('inherit', () => {
  const First = defineJob('first', { continueWith: defineJob('second') });
  const envelope = { userId: 'u', entityId: 'e', metadata: { locale: 'de', step: 1 } };
  const none = { userId: undefined, entityId: undefined, metadata: {} };

  test.each([
    [undefined, { ...none, userId: 'u' }],
    [[], none],
    [['userId'], { ...none, userId: 'u' }],
    [['userId', 'entityId', 'metadata'], envelope],
  ])('%j passes to what a run enqueues, by any queue', async (inherit, expected) => {
    await jobs().schedule(First, undefined, envelope);
    const ids: string[] = [];
    const first = job(First, async (_, context) => {
      ids.push(await context.queue.enqueue(Note, ''), await queue().enqueue(Note, ''));
    });

    await drain([first], { inherit });

    expect(ids).toHaveLength(2);
    for (const id of ids) {
      const { userId, entityId, metadata } = (await t.get(id))!;
      expect({ userId, entityId, metadata }).toEqual(expected);
    }
    const { messages } = await admin().list({ type: 'second' });
    expect((await t.get(messages[0].id))!.metadata).toEqual(expected.metadata);
  });

  test("reaches a workflow's steps and children, and gives way to an option", async () => {
    const Flow = defineWorkflow('flow');
    await jobs().schedule(Flow, undefined, envelope);
    const flow = workflow(Flow, async (_, flow) => {
      await flow.step('note', ({ queue }) =>
        queue.enqueue(Note, '', { entityId: null, metadata: { step: 2 } } as never),
      );
      await flow.run('child', First);
    });

    await drain([flow], { inherit: ['userId', 'entityId', 'metadata'] });

    const { messages } = await admin().list({ order: 'oldest', includePayload: true });
    expect(messages).toMatchObject([envelope, { userId: 'u', metadata: { locale: 'de', step: 2 } }, envelope]);
    expect(messages[1].entityId).toBeUndefined();
  });

  test('passes nothing from a batch, and refuses an unknown field', async () => {
    await queue().enqueue(Note, '', envelope);

    await drain([batchHandler(Note, (_, { jobs }) => jobs.schedule(First), { size: 2 })], { inherit: ['userId'] });

    expect(await admin().count()).toBe(2);
    expect(await admin().count({ userId: 'u' })).toBe(1);
    expect(() => t.host({ inherit: ['user'] as never })).toThrow('inherit');
  });
});

describe('cancelAll', () => {
  const Reminder = defineJob('reminder');

  test('cancels what waits, asks what runs to stop, and leaves what does not match', async () => {
    const started = gate();
    await t.worker([job(Reminder, (_, { signal }) => (started.open(), aborted(signal)))]);
    const running = await jobs().schedule(Reminder, undefined, { entityId: 7 });
    await started.opened;
    for (const delay of ['1d', '30s'] as const) await jobs().schedule(Reminder, undefined, { entityId: 7, delay });
    await jobs().schedule(Reminder, undefined, { entityId: 8, delay: '1d' });
    await queue().enqueue(Note, '', { entityId: 7 });

    const result = await t.dataSource.transaction((tx) =>
      t.host().queue(tx).cancelAll({ type: Reminder, entityId: 7 }),
    );

    await t.reaches(running, 'Cancelled');
    expect(result).toEqual({ cancelled: 2, requested: 1 });
    expect(await t.count('pending')).toBe(2);
  });

  testLocking('is undone by a rollback, and reaches what its own transaction has enqueued', async () => {
    await queue().enqueueMany(Note, Array(1001).fill({ payload: '', userId: 'u', delay: '1d' }));
    const tx = await openTransaction(t);
    await tx.queue.enqueue(Note, '', { userId: 'u' });

    expect(await tx.queue.cancelAll({ userId: 'u' })).toEqual({ cancelled: 1002, requested: 0 });
    await tx.rollback();

    expect(await t.count('pending')).toBe(1001);
    expect(await t.count('outcome')).toBe(0);
  });

  test('lets the rest of an ordering key run, and finds a message by its key', async () => {
    await queue().enqueue(Note, 'head', { orderingKey: 'o', entityId: 7, delay: '1d' });
    await queue().enqueue(Note, 'next', { orderingKey: 'o' });
    await queue().enqueue(Note, 'keyed', { key: 'k' });
    const ran: string[] = [];

    await queue().cancelAll({ entityId: 7, orderingKey: 'o' });
    await queue().cancelAll({ type: 'note', key: 'k' });

    await drain([handler(Note, ({ payload }) => ran.push(payload))]);
    expect(ran).toEqual(['next']);
  });

  test('works on a recorder', async () => {
    const recorder = createRecorder();
    for (const entityId of [7, 8]) await recorder.queue().enqueue(Note, '', { entityId });
    expect(await recorder.queue().cancelAll({ type: Note, entityId: 7 })).toEqual({ cancelled: 1, requested: 0 });
  });
});

test.each([
  [{}, 'the filter is empty'],
  [undefined, 'Bad filter'],
  [{ userID: 7 }, 'userID'],
  [{ tenantId: 'acme', userId: undefined }, 'userId is undefined'],
  [{ tenantId: 'acme', userId: null }, 'userId'],
  [{ tenantId: 'acme', userId: '' }, 'userId'],
])('erase and cancelAll refuse %j, and change nothing', async (filter, cause) => {
  await queue().enqueue(Note, '', { tenantId: 'acme' });
  for (const refusal of [() => admin().erase(filter as never), () => queue().cancelAll(filter as never)]) {
    await expect(refusal()).rejects.toThrow(ValidationError);
    await expect(refusal()).rejects.toThrow(cause);
  }
  expect(await t.count('pending')).toBe(1);
});
