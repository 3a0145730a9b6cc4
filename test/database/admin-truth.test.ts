import { defineEvent, defineJob, defineMessage, handler } from 'typeorm-outbox';
import { command } from '../support/cli';
import { aborted, gate, until, useHarness } from '../support/harness';
import { adminKit, Mail, Slow, Step, Task, UNKNOWN_ID } from './fixtures/admin-kit';

const harness = useHarness();
const { admin, web, enqueue, drain, running } = adminKit(harness);
const cli = (...args: string[]) => command(harness.schema, ...args);
const states = (...ids: string[]) => Promise.all(ids.map(async (id) => (await harness.get(id))?.state));
const enqueueMany = (payloads: string[]) =>
  web()
    .queue('autocommit')
    .enqueueMany(
      Task,
      payloads.map((payload) => ({ payload })),
    );
const numbered = (count: number, textOf: (n: number) => string) => Array.from({ length: count }, (_, n) => textOf(n));

/** Quicker than a worker, for thousands. */
async function failMany(count: number) {
  await enqueueMany(numbered(count, String));
  await admin().cancel({ state: 'New' });
  await harness.dataSource.query(`UPDATE ${harness.table('outcome')}
    SET state = 'Failed', error_name = 'Error', error_message = concat('No order ', id) WHERE state = 'Cancelled'`);
}

describe('failures that differ only by ids and numbers', () => {
  test('are one group, whose filter selects just them', async () => {
    const [, , other] = await enqueueMany(['No order 7', 'No order 81', 'No order yet', 'Gave 503', 'Gave 503']);
    await drain();
    const groups = await admin().failures({ similar: true });
    expect(groups).toHaveLength(3);
    const countByMessage = Object.fromEntries(groups.map(({ errorMessage, count }) => [errorMessage, count]));
    expect(countByMessage).toEqual({ 'Gave 503': 2, 'No order yet': 1, 'No order …': 2 });
    const { filter, example } = groups.find(({ errorMessage }) => errorMessage.endsWith('…'))!;
    expect(example).toMatch(/^No order \d+$/);
    expect((await admin().list(filter)).messages).toHaveLength(2);
    expect(await admin().retry(filter)).toMatchObject({ matched: 2, changed: 2 });
    expect(await states(other!)).toEqual(['Failed']);
  });

  test('are counted, paged and retried in their thousands', async () => {
    await failMany(2100);
    const [group, ...others] = await admin().failures({ similar: true });
    expect(group).toMatchObject({ errorMessage: 'No order …', count: 2100 });
    expect(others).toEqual([]);
    const { nextCursor } = await admin().list({ ...group!.filter, limit: 1000 });
    expect((await admin().list({ ...group!.filter, cursor: nextCursor })).messages[0]!.id < nextCursor!).toBe(true);
    const [last] = (await admin().failures({ limit: 1000 })).slice(-1);
    expect(await admin().count({ errorHash: last!.errorHash })).toBe(1);
    expect(await admin().retry(group!.filter)).toMatchObject({ changed: 2100 });
  });

  test('are grouped, searched and retried from the command line', async () => {
    await enqueueMany(['No order 7', 'No order 81', 'Down']);
    await drain();
    expect((await cli('failures', '-n', '1')).err).toContain('1 of 3 failures. To join errors');
    const [, hash] = /^ +2 +task .*No order … +(\w{16})$/m.exec((await cli('failures', '--similar')).out)!;
    expect((await cli('retry', '--error-contains', 'order', '--dry-run')).out).toContain('2 messages');
    expect((await cli('retry', '--error-hash', hash!, '-y')).out).toBe('Retried 2 messages.\n');
  });
});

test('errorContains takes its text as it is', async () => {
  await enqueueMany(['100% full ', 'a_b [x]', 'A.B', '']);
  await drain();
  const texts = ['%', '_', '[x]', 'full ', 'a.b', 'A.B', ' ', 'l  '];
  const counts = await Promise.all(texts.map((errorContains) => admin().count({ errorContains })));
  expect(counts).toEqual([1, 1, 1, 1, 0, 1, 2, 0]);
  await expect(admin().delete({ errorContains: '' })).rejects.toThrow('errorContains: must not be empty');
});

test('a filter takes ids, the end of an id, and whether a message is in line', async () => {
  const [plain, inLine] = [await enqueue(), await enqueue('', { orderingKey: 'k' })];
  const ids = async (filter: object) => (await admin().list(filter)).messages.map(({ id }) => id);
  expect(await ids({ idEndsWith: plain.slice(-8).toUpperCase() })).toEqual([plain]);
  expect(await ids({ parked: true })).toEqual([inLine]);
  expect(await ids({ parked: false })).toEqual([plain]);
  expect(await ids({ ids: [] })).toEqual([]);
  expect(JSON.parse((await cli('list', '--parked', '--json')).out).messages).toMatchObject([{ id: inLine }]);
  expect(await admin().cancel({ ids: [plain, inLine], parked: true })).toMatchObject({ changed: 1, skipped: 1 });
  expect(await states(plain, inLine)).toEqual(['New', 'Cancelled']);
});

describe("a plan's target", () => {
  test.each([3, 1001])('leaves out what arrives after %d were counted', async (count) => {
    await enqueueMany(numbered(count, String));
    const plan = await admin().plan('cancel', { type: 'task' });
    await until(async () => (await admin().overview()).now > new Date(plan.target.createdBefore!));
    const late = await enqueue();
    expect(plan.count).toBe(count);
    expect((await admin().cancel(plan.target)).changed).toBe(count);
    expect(await states(late)).toEqual(['New']);
  });

  test('leaves out an older message that has failed since, and one that has been retried', async () => {
    const older = await enqueue('no', { delay: '1h' });
    const [kept, gone] = await enqueueMany(['no', 'no']);
    await drain();
    const { count, target } = await admin().plan('delete', { state: 'Failed' });
    await admin().runNow(older);
    await drain();
    await admin().retry(kept!);
    expect(count).toBe(2);
    expect(await admin().delete(target)).toMatchObject({ changed: 1, skipped: 1 });
    expect(await states(older, kept!, gone!)).toEqual(['Failed', 'New', undefined]);
  });

  test('is never made from an empty filter', async () => {
    await expect(admin().plan('delete', {})).rejects.toThrow('the filter is empty');
  });
});

test('an action counts what it leaves to a worker, prefetched or running', async () => {
  await web()
    .queue('autocommit')
    .enqueueMany(Slow, Array(3).fill({ payload: {} }));
  const consumers = { default: { maxConcurrentHandlers: 1, prefetch: 2 } };
  await harness.worker([handler(Slow, (_message, { signal }) => aborted(signal))], { consumers });
  await until(async () => (await admin().count({ state: 'InProgress' })) === 3);
  await enqueue();
  expect(await admin().plan('cancel', { state: 'New' })).toMatchObject({ count: 1, held: 3 });
  expect(await admin().cancel({ state: 'New' })).toEqual({ matched: 4, changed: 1, requested: 0, skipped: 3, held: 3 });
  expect(await admin().delete({ type: 'slow' })).toMatchObject({ changed: 0, skipped: 3 });
  expect((await cli('cancel', '--state', 'new', '-y')).out).toMatch(/^Skipped 3\. Workers hold 3 of those/);
});

test('a backlog behind a failed key, and a due type with no handler, are flagged', async () => {
  for (const text of ['no', '', '']) await enqueue(text, { orderingKey: 'k' }, Step);
  await drain();
  await enqueue('', { orderingKey: 'k ', delay: '1h' }, Step);
  await enqueue('', { orderingKey: 'k ' }, Step);
  await Promise.all([enqueue(), enqueue('', {}, Mail)]);
  await harness.worker([handler(Mail, () => {}), handler(Slow, () => {})], { streams: ['mail'] });
  expect(await admin().depth()).toMatchObject([
    { type: 'step', parked: 3, blocked: 2, unhandled: 0 },
    { type: 'task', blocked: 0, unhandled: 1 },
    { type: 'mail', unhandled: 1 },
  ]);
  expect((await admin().overview()).totals).toMatchObject({ blocked: 2, unhandled: 2 });
  expect(await web().health({ timeout: '30s', streams: ['default'] })).toMatchObject({
    healthy: true,
    warnings: [
      { check: 'blocked', stream: 'default', type: 'step', count: 2 },
      { check: 'unhandled', type: 'task', count: 1 },
    ],
  });
  expect((await cli('status')).out).toMatch(
    /'task' due, and no live worker handles that type.\n.*2 messages behind a failure/,
  );
  expect((await cli('health')).err).toContain("warning: No live worker handles the 1 due of 'mail'");
});

describe("a message's own state", () => {
  test('has no due time after its finish, once it was run ahead of time', async () => {
    const id = await enqueue('', { delay: '7d' });
    expect(await harness.get(id)).toMatchObject({ delayed: true });
    await admin().runNow(id);
    await drain();
    const { availableAt, finishedAt, delayed } = (await harness.get(id))!;
    expect({ availableAt, delayed }).toEqual({ availableAt: finishedAt, delayed: false });
  });

  test('tells the attempts before a retry from those after it', async () => {
    const id = await enqueue('no');
    const rounds = async () => (await harness.get(id))!.errors.map(({ retriesSince }) => retriesSince);
    await drain();
    expect(await rounds()).toEqual([undefined]);
    await admin().retry(id);
    expect(await rounds()).toEqual([1]);
    await drain();
    await admin().retry(id);
    await drain(() => {});
    expect(await rounds()).toEqual([2, 1]);
    expect((await cli('show', id)).out).toMatch(
      /Attempt 1, 2 retries ago, failed[^]*Attempt 1, before the last retry, failed/,
    );
  });

  test('shows a cancel that its handler has yet to heed', async () => {
    const release = gate();
    const id = await enqueue();
    await harness.worker([handler(Task, () => release.opened)]);
    expect(await harness.reaches(id, 'InProgress')).toMatchObject({ cancelRequested: false });
    await admin().cancel(id);
    expect((await cli('list')).out).toContain('InProgress (asked to stop)');
    release.open();
    await admin().waitFor(id);
    expect(await harness.get(id)).toMatchObject({ cancelRequested: false });
  });
});

test('two live workers with one id are both listed, and flagged', async () => {
  await running('alone');
  for (let n = 0; n < 2; n++) await harness.worker([handler(Task, () => {})], { instanceId: 'twin', lease: '3s' });
  await until(async () => (await admin().instances()).length === 3);
  expect((await admin().instances()).map(({ sharesId }) => sharesId)).toEqual([false, true, true]);
});

test('a worker that is draining is flagged, and no longer counts as a handler', async () => {
  const [started, finish] = [gate(), gate()];
  const worker = await harness.worker([handler(Task, () => (started.open(), finish.opened))], {
    shutdownTimeout: '1m',
  });
  await worker.queue('autocommit').enqueue(Task, {});
  await started.opened;
  const stopped = worker.stop();
  await until(async () => (await admin().instances())[0]!.stopping);
  await harness.host().queue('autocommit').enqueue(Task, {});
  expect(await admin().depth()).toMatchObject([{ inProgress: 1, unhandled: 1 }]);
  finish.open();
  await stopped;
  expect(await admin().instances()).toEqual([]);
});

test('schedules are found by a part of their id, job or tenant, with a total', async () => {
  const jobs = web().jobs('autocommit');
  await jobs.upsertRecurring(defineJob('digest'), { id: 'a', cron: '0 3 * * *', tenantId: 'Acme' });
  await jobs.upsertRecurring(defineJob('digest'), { id: 'b_1', cron: '0 3 * * *' });
  await jobs.upsertRecurring(defineJob('sweep'), { id: 'Ünique', cron: '0 3 * * *' });
  const find = async (options: object) => {
    const { schedules, total } = await admin().schedules.search(options);
    return { ids: schedules.map(({ id }) => id).join(), total };
  };
  expect(await find({ offset: 1, limit: 1 })).toEqual({ ids: 'b_1', total: 3 });
  const texts = ['acme', 'DIG', '_', 'Ün', '%'];
  expect(await Promise.all(texts.map((text) => find({ text })))).toEqual([
    { ids: 'a', total: 1 },
    { ids: 'a,b_1', total: 2 },
    { ids: 'b_1', total: 1 },
    { ids: 'Ünique', total: 1 },
    { ids: '', total: 0 },
  ]);
});

test("an event's deliveries are found, replayed ones too", async () => {
  const Placed = defineEvent<number>('placed');
  const subscribe = (name: string) => harness.worker([handler(Placed.subscription(name), () => {})]);
  const publish = (options = {}) => web().queue('autocommit').publish(Placed, 1, options);
  const types = async (id: string) => (await admin().deliveries(id))?.map(({ type }) => type);
  const early = await publish();
  await subscribe('mail');
  const [plain, labelled] = [await publish(), await publish({ entityId: 'e', tenantId: 't' })];
  await subscribe('search');
  expect(await types(early)).toEqual([]);
  await admin().subscriptions.replay('placed/search');
  for (const id of [plain, labelled]) expect(await types(id)).toEqual(['placed/mail', 'placed/search']);
  expect((await cli('show', early)).out).toMatch(/Deliveries\n.*placed\/search\n$/);
  const other = await web().queue('autocommit').enqueue(defineMessage('other'), {});
  expect(await types(other)).toBeUndefined();
  expect(await types(UNKNOWN_ID)).toBeUndefined();
  expect(await types('nonsense')).toBeUndefined();
});

test('a message shows the group that it was given', async () => {
  const id = await enqueue('', { group: 'acme' });
  expect(await harness.get(id)).toMatchObject({ group: 'acme' });
  expect((await cli('show', id)).out).toMatch(/^Group +acme$/m);
});
