import { randomUUID } from 'node:crypto';
import { sweepCancelRequests } from '../../lib/storage/cancel';
import { recoverOwn } from '../../lib/storage/recover';
import { transactionOn } from '../../lib/typeorm/open-transaction';
import { until } from '../support/harness';
import { ERROR, HOUR, idsOf, newMessage, settlement, useStore } from '../support/store';
import { testLocking } from '../support/sql-server';

const kit = useStore();
const { add, take, row, harness } = kit;

describe('enqueue', () => {
  test('every field comes back from the claim as it was written', async () => {
    const fields = {
      payload: '{"b":"\\u0000\\ud800 😀 \'\\"\\\\","a":1e+21}',
      metadata: '{"m":"é"}',
      extras: '{"x":1}',
      retry: '{"maxAttempts":7}',
      entityId: "o'Brien; --",
      userId: '{a,"b"}',
      tenantId: 'NULL',
      correlationId: '日本語 😀',
    };
    const before = await kit.schedules.now('autocommit');
    const [id] = await add({ ...fields, availableAt: '2020-02-29T23:59:58.123Z' });
    const [message] = await take();
    expect(message).toMatchObject({ ...fields, id, type: 'a', attempts: 1, deferred: false, ordered: false });
    expect(message).toMatchObject({ recovered: false, cancelRequested: false });
    expect(message!.scheduledAt).toBe(Date.parse('2020-02-29T23:59:58.123Z'));
    expect(message!.createdAt).toBeGreaterThanOrEqual(before);
    expect(message!.createdAt).toBeLessThanOrEqual(await kit.schedules.now('autocommit'));
  });

  test('no payload and the payload null stay apart', async () => {
    await add({ payload: null }, { payload: 'null' });
    expect((await take()).map(({ payload }) => payload)).toEqual([null, 'null']);
  });

  test('a delay counts from the clock of the database, even past 32 bits of milliseconds', async () => {
    const [id] = await add({ delay: 1000 * HOUR });
    const { availableAt, createdAt } = (await row(id!))!;
    expect(availableAt - createdAt).toBe(1000 * HOUR);
    expect(await take()).toEqual([]);
  });

  test('a message in an open transaction is not claimed, and follows its commit or rollback', async () => {
    const [kept, dropped] = [await kit.begin(), await kit.begin()];
    const ids = await kit.store.enqueue(kept, [newMessage()]);
    await kit.store.enqueue(dropped, [newMessage()]);
    expect(await take()).toEqual([]);
    await kept.commit();
    await dropped.rollback();
    expect(idsOf(await take())).toEqual(ids);
    expect(await harness.count('body')).toBe(1);
  });

  test('nothing is sent once the transaction is ending', async () => {
    const transaction = await kit.begin();
    const assertLive = () => {
      throw new Error('ending');
    };
    await expect(kit.store.enqueue(transactionOn(transaction.runner, assertLive), [newMessage()])).rejects.toThrow(
      'ending',
    );
    await transaction.commit();
    expect(await harness.count('body')).toBe(0);
  });

  test('a batch of several statements is written whole or not at all', async () => {
    const [taken] = await add({});
    const batch = Array.from({ length: 5001 }, () => newMessage());
    await expect(kit.store.enqueue('autocommit', [...batch, newMessage({ id: taken })])).rejects.toBeDefined();
    expect(await harness.count('body')).toBe(1);
    expect(await kit.store.enqueue('autocommit', batch)).toEqual(idsOf(batch));
    expect(await harness.count('pending')).toBe(5002);
  });

  test('an error does not quote the payload', async () => {
    const [id] = await add({});
    const error = await add({ id, payload: '"s3cret"' }).catch((thrown) => thrown);
    expect(error.message).toEqual(expect.any(String));
    expect(JSON.stringify(error) + error.message + error.stack).not.toContain('s3cret');
  });
});

describe('a key', () => {
  test('that already waits gives the id of that message, and leaves it as it is', async () => {
    const [first] = await add({ key: 'k' });
    expect(await add({ key: 'k', payload: '2', delay: HOUR })).toEqual([first]);
    expect(await take()).toMatchObject([{ id: first, payload: '1' }]);
    expect(await harness.count('body')).toBe(1);
  });

  test('with replace gives the waiting message the new payload and due time', async () => {
    const [first] = await add({ key: 'k', delay: HOUR });
    expect(await add({ key: 'k', payload: '2', replace: true })).toEqual([first]);
    expect(await take()).toMatchObject([{ id: first, payload: '2' }]);
  });

  test('that repeats in a batch is written once, and the ids keep their places', async () => {
    const batch = [{ key: 'z' }, {}, { key: 'k' }, { key: 'z', payload: '2', replace: true }].map(newMessage);
    const [z, plain, k] = idsOf(batch);
    expect(await kit.store.enqueue('autocommit', batch)).toEqual([z, plain, k, z]);
    expect(await row(z!)).toMatchObject({ payload: '2' });
  });

  test('belongs to its type, and is compared exactly', async () => {
    const ids = await add({ key: 'k' }, { key: 'k', type: 'b' }, { key: 'K' }, { key: 'é' }, { key: 'e' });
    expect(new Set(ids).size).toBe(5);
  });

  test('is free again after the first claim, so a retry waits beside a twin', async () => {
    const first = await kit.running({ key: 'k' });
    const [twin] = await add({ key: 'k' });
    expect(await kit.worker.settle([settlement(first, { state: 'New', error: ERROR })])).toEqual(['New']);
    expect(idsOf(await take())).toEqual([first.id, twin]);
  });

  testLocking('holds the waiting message back until the second caller commits', async () => {
    const ids = await add({ key: 'k' });
    const transaction = await kit.begin();
    await kit.store.enqueue(transaction, [newMessage({ key: 'k' })]);
    expect(await take()).toEqual([]);
    await transaction.commit();
    expect(idsOf(await take())).toEqual(ids);
  });

  test('that callers race for is written once', async () => {
    const ids = await Promise.all(Array.from({ length: 8 }, () => add({ key: 'k' })));
    expect(new Set(ids.flat()).size).toBe(1);
  });

  testLocking(
    'that keeps an overdue message locked is reported, and can be dropped once the lock is free',
    async () => {
      const [id] = await add({ key: 'k', availableAt: '2020-01-01T00:00:00.000Z' });
      const transaction = await kit.begin();
      await kit.store.enqueue(transaction, [newMessage({ key: 'k' })]);
      expect(await kit.claim()).toMatchObject({ messages: [], contended: [id] });
      expect(await kit.worker.dropKey(id!)).toBe(false);
      await transaction.commit();
      expect(await kit.worker.dropKey(id!)).toBe(true);
      expect(await add({ key: 'k' })).not.toEqual([id]);
    },
  );
});

describe('an ordering key', () => {
  const ordered = (count: number) => add(...Array.from({ length: count }, () => ({ orderingKey: 'o' })));

  test('lets one message run at a time, in enqueue order whatever the priority, beside other keys', async () => {
    const ids = await add({ orderingKey: 'o' }, { orderingKey: 'o', priority: 9, type: 'b' }, { orderingKey: 'O' });
    const heads = await take();
    expect(idsOf(heads).sort()).toEqual([ids[0], ids[2]]);
    expect(heads[0]!.ordered).toBe(true);
    expect(await take()).toEqual([]);
    await kit.worker.settle(heads.map((head) => settlement(head)));
    expect(idsOf(await take())).toEqual([ids[1]]);
  });

  test('keeps its head through a retry and a crash', async () => {
    const [first] = await ordered(2);
    await kit.worker.settle([settlement((await take())[0]!, { state: 'New', delay: 0, error: ERROR })]);
    expect(idsOf(await kit.expired())).toEqual([first]);
    expect(idsOf(await take())).toEqual([first]);
  });

  test('moves on after a failure that does not block', async () => {
    const [, second] = await ordered(2);
    await kit.worker.settle([settlement((await take())[0]!, { state: 'Failed', error: ERROR })]);
    expect(idsOf(await take())).toEqual([second]);
  });

  test('stays held up by a blocking failure, which is not purged, until that is cancelled', async () => {
    const [first, second] = await ordered(2);
    await kit.worker.settle([settlement((await take())[0]!, { state: 'Failed', error: ERROR, blocksKey: true })]);
    await ordered(1);
    expect(await take()).toEqual([]);
    expect(await kit.purge('s', 0, 10)).toBe(0);
    expect(await kit.store.cancel('autocommit', first!)).toBe('cancelled');
    expect(await row(first!)).toMatchObject({ state: 'Cancelled' });
    expect(idsOf(await take())).toEqual([second]);
  });

  test('moves on when its waiting head is cancelled', async () => {
    const [first, second] = await add({ orderingKey: 'o', delay: HOUR }, { orderingKey: 'o' });
    expect(await take()).toEqual([]);
    await kit.store.cancel('autocommit', first!);
    expect(idsOf(await take())).toEqual([second]);
  });

  test('is not held up by an open transaction that enqueues to it', async () => {
    const [, second] = await ordered(2);
    await kit.store.enqueue(await kit.begin(), [newMessage({ orderingKey: 'o' })]);
    await kit.worker.settle([settlement((await take())[0]!)]);
    expect(idsOf(await take())).toEqual([second]);
  });

  test('is served for each of more keys than one claim advances', async () => {
    await add(...Array.from({ length: 450 }, (_, n) => ({ orderingKey: `o${n}` })));
    let claimed = 0;
    for (let more = true; more;) {
      const result = await kit.claim({ limit: 1000 });
      claimed += result.messages.length;
      more = result.more;
    }
    expect(claimed).toBe(450);
  });
});

describe('cancel', () => {
  const cancel = (id: string) => kit.store.cancel('autocommit', id);

  test('ends a waiting message, and tells a finished one from an unknown one', async () => {
    const [id] = await add({});
    expect([await cancel(id!), await cancel(id!), await cancel(randomUUID())]).toEqual([
      'cancelled',
      'finished',
      'unknown',
    ]);
    expect(await row(id!)).toMatchObject({ state: 'Cancelled', attempts: 0 });
    expect(await take()).toEqual([]);
  });

  testLocking('is undone by a rollback', async () => {
    const ids = await add({});
    const transaction = await kit.begin();
    expect(await kit.store.cancel(transaction, ids[0]!)).toBe('cancelled');
    expect(await take()).toEqual([]);
    await transaction.rollback();
    expect(idsOf(await take())).toEqual(ids);
  });

  test('of a running message leaves a request, which the heartbeat reports', async () => {
    const claims = [await kit.running(), await kit.running()];
    expect(await cancel(claims[1]!.id)).toBe('requested');
    expect(await kit.worker.heartbeat(claims)).toMatchObject({ cancelRequested: [1], hasCancelRequests: true });
  });

  test('in an open transaction does not stall the acknowledgement, and the late request is swept', async () => {
    const claim = await kit.running();
    const transaction = await kit.begin();
    expect(await kit.store.cancel(transaction, claim.id)).toBe('requested');
    expect(await kit.worker.settle([settlement(claim)])).toEqual(['Succeeded']);
    await transaction.commit();
    await sweepCancelRequests(kit.worker.connections);
    expect(await kit.worker.heartbeat([])).toMatchObject({ hasCancelRequests: false });
    expect(await row(claim.id)).toMatchObject({ state: 'Succeeded' });
  });

  test.each([
    ['New', 'Cancelled'],
    ['Failed', 'Cancelled'],
    ['Succeeded', 'Succeeded'],
  ] as const)('a request turns a settlement as %s into %s', async (state, reached) => {
    const claim = await kit.running();
    await cancel(claim.id);
    expect(await kit.worker.settle([settlement(claim, { state, followUp: newMessage() })])).toEqual([reached]);
    expect(await take()).toHaveLength(reached === state ? 1 : 0);
  });

  test('a request is shown to the worker that claims the message next', async () => {
    const { id } = await kit.running();
    await cancel(id);
    await recoverOwn(kit.worker.connections, 'one');
    expect(await take()).toMatchObject([{ id, cancelRequested: true }]);
  });

  test('the sweep ends a requested message whose worker is gone, and leaves one that is held', async () => {
    const held = await kit.running();
    const [orphan] = await add({});
    await take({}, await kit.open({ instanceId: 'two', lease: 500 }));
    await Promise.all([cancel(held.id), cancel(orphan!)]);
    await until(async () => (await row(orphan!))!.state !== 'InProgress');
    await sweepCancelRequests(kit.worker.connections);
    expect(await row(orphan!)).toMatchObject({ state: 'Cancelled' });
    expect(await row(held.id)).toMatchObject({ state: 'InProgress' });
  });
});
