import { defineEvent, defineMessage, handler, NonRetryableError } from 'typeorm-outbox';
import { command } from '../support/cli';
import { call, dashboardKit } from '../support/dashboard';
import { until, useHarness } from '../support/harness';

const t = useHarness();
const Placed = defineEvent<number>('placed');
const Paid = defineEvent<number>('paid');
const streams = ['old', 'new'];

const publish = (n: number, options = {}) => t.host().queue('autocommit').publish(Placed, n, options);

describe('a deploy that moves a subscription to another stream', () => {
  let got: number[];
  beforeEach(() => void (got = []));

  function start(stream: string, options = {}, handle = (n: number): unknown => got.push(n)) {
    const Mail = Placed.subscription('mail', { stream, ...options });
    return t.worker([handler(Mail, ({ payload }) => handle(payload))], { streams, consumers: { [stream]: {} } });
  }

  test('survives the restart of an old worker', async () => {
    const current = await start('new');
    await (await start('old')).stop();
    await publish(1);
    await until(() => got.length === 1);
    expect(await current.admin.subscriptions.list()).toMatchObject([{ stream: 'new', live: true }]);
    expect((await current.admin.list({ type: 'placed/mail' })).messages).toMatchObject([{ stream: 'new' }]);
  });

  test('can be rolled back by stopping the new workers', async () => {
    const old = await start('old');
    await (await start('new')).stop();
    for (const n of [1, 2, 3]) await publish(n, { orderingKey: 'k' });
    await until(() => got.length === 3);
    expect(got).toEqual([1, 2, 3]);
    expect(await old.admin.subscriptions.list()).toMatchObject([{ stream: 'old', live: true }]);
  });

  test('takes along what waits in the old stream, in order', async () => {
    await (await start('old')).stop();
    for (const n of [1, 2]) await publish(n, { orderingKey: 'k' });
    await publish(0, { delay: '1h' });
    const { admin } = await start('new');
    await publish(3, { orderingKey: 'k' });
    await until(() => got.length === 3);
    expect(got).toEqual([1, 2, 3]);
    expect((await admin.list({ delayed: true })).messages).toMatchObject([{ stream: 'new' }]);
  });

  test('keeps a key blocked by its failure, and the retry first', async () => {
    const old = await start('old', { blockKeyOnFailure: true }, () => Promise.reject(new NonRetryableError('no')));
    for (const n of [1, 2, 3]) await publish(n, { orderingKey: 'k' });
    await old.drain();
    await old.stop();
    const current = await start('new');
    await current.drain();
    expect(got).toEqual([]);

    await current.admin.retry({ state: 'Failed' });
    await until(() => got.length === 3);
    expect(got).toEqual([1, 2, 3]);
  });

  test('leaves the messages of a paused stream until it is resumed', async () => {
    await (await start('old')).stop();
    await t.host().admin.pause('old');
    await publish(1);
    const current = await start('new');
    await current.drain();
    expect(got).toEqual([]);
    await current.admin.resume('old');
    await until(() => got.length === 1);
  });

  test("gets its priority back when the old worker's restart is over", async () => {
    const { admin } = await start('new', { priority: 9 });
    await (await start('new', { priority: 1 })).stop();
    await until(async () => (await admin.deliveries(await publish(1)))![0]!.priority === 9);
  });
});

describe("a deploy that drops one of a subscriber's handlers", () => {
  const [Dropped, Kept] = [Placed.subscription('mail'), Paid.subscription('mail')];
  const cli = (line: string) => command(t.schema, ...line.split(' '));

  /** Two deliveries of the handler that is left wait behind one of the handler that is gone. */
  async function deploy() {
    const got: number[] = [];
    const kept = handler(Kept, ({ payload }) => void got.push(payload));
    await (await t.worker([kept, handler(Dropped, () => {})])).stop();
    const worker = await t.worker([kept]);
    await publish(1, { orderingKey: 'k' });
    for (const n of [2, 3]) await worker.queue('autocommit').publish(Paid, n, { orderingKey: 'k' });
    await publish(4, { orderingKey: 'k' });
    await worker.drain();
    return { got, admin: worker.admin };
  }

  test('health and the overview name the subscription in the way', async () => {
    const { admin } = await deploy();
    expect((await admin.health()).warnings).toContainEqual({
      check: 'blocked',
      stream: 'default',
      type: Kept.name,
      count: 2,
      blockedBy: Dropped.name,
      message: expect.stringMatching(/'placed\/mail'.*holds up 2 of 'paid\/mail'/),
    });
    const { types } = (await admin.overview()).streams.find(({ stream }) => stream === 'default')!;
    expect(types.filter(({ behindUnhandled }) => behindUnhandled)).toMatchObject([
      { type: Kept.name, behindUnhandled: [{ type: Dropped.name, count: 2 }] },
    ]);
    expect((await cli('status')).out).toMatch(/2 messages of 'paid\/mail' behind .*'placed\/mail'/);
  });

  test('health names a plain message type in the way too', async () => {
    const [Gone, Left] = [defineMessage('gone'), defineMessage('left')];
    const worker = await t.worker([handler(Left, () => {})]);
    for (const type of [Gone, Left]) await worker.queue('autocommit').enqueue(type, 1, { orderingKey: 'k' });
    await worker.drain();
    expect((await worker.health()).warnings).toContainEqual(
      expect.objectContaining({ type: 'left', blockedBy: 'gone' }),
    );
  });

  test.each<[string, () => Promise<unknown>]>([
    ['the API', () => t.host().admin.subscriptions.remove(Dropped.name, { cancel: true })],
    ['the CLI', () => cli('subscriptions remove placed/mail --cancel --yes')],
    [
      'the CLI, after a removal that left them,',
      () => cli('subscriptions remove placed/mail').then(() => cli('subscriptions remove placed/mail --cancel --yes')),
    ],
    [
      'the dashboard',
      async () =>
        call(await dashboardKit(t).serve(), 'POST', { api: 'removeSubscription', type: Dropped.name, cancel: 'true' }),
    ],
  ])('%s removes it and cancels its messages', async (_, remove) => {
    const { got, admin } = await deploy();
    await remove();
    expect(await admin.count({ type: Dropped.name, state: 'Cancelled' })).toBe(2);
    await until(() => got.length === 2);
    expect(got).toEqual([2, 3]);
    expect(await admin.subscriptions.list()).toMatchObject([{ type: Kept.name }]);
  });
});
