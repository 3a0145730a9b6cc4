import { abandon, recoverOwn } from '../../lib/storage/recover';
import { until } from '../support/harness';
import { ERROR, HOUR, idsOf, settlement, useStore } from '../support/store';
import { testLocking } from '../support/sql-server';

const kit = useStore();
const { add, take, row, harness } = kit;
const year = (n: number) => `${n}-01-01T00:00:00.000Z`;

describe('claim', () => {
  test('takes a message once, for its owner', async () => {
    const { id } = await kit.running();
    expect(await row(id)).toMatchObject({ state: 'InProgress', owner: 'one', attempts: 1 });
    expect(await kit.claim()).toMatchObject({ messages: [], paused: false, more: false, contended: [] });
  });

  test('leaves other streams, other types and what is not due, uncharged', async () => {
    await add({ stream: 'S' }, { type: 'A' }, { type: 'c' }, { delay: HOUR, priority: 9 });
    const ids = await add({ priority: -1 });
    expect(idsOf(await take())).toEqual(ids);
    expect(await harness.count('message', `state = 'New' AND attempts = 0`)).toBe(4);
  });

  test.each([1, 2, 100])('goes by priority, due time and enqueue order across types, %i at a time', async (limit) => {
    const ids = await add(
      { priority: -2_147_483_648, availableAt: year(2001) },
      { type: 'b', availableAt: year(2003) },
      { availableAt: year(2003) },
      { type: 'b', availableAt: year(2003) },
      { availableAt: year(2002) },
      { type: 'b', priority: 2_147_483_647 },
      { priority: 5 },
    );
    const order: string[] = [];
    for (let cursor: string | undefined; order.length < ids.length;) {
      const result = await kit.claim({ limit, cursor });
      expect(result.messages).toHaveLength(Math.min(limit, ids.length - order.length));
      order.push(...idsOf(result.messages));
      cursor = result.cursor;
    }
    expect(order).toEqual([5, 6, 4, 1, 2, 3, 0].map((n) => ids[n]));
  });

  test('keeps enqueue order among ids made in one millisecond', async () => {
    const ids = await add(...Array.from({ length: 300 }, () => ({})));
    expect(idsOf([...(await take({ limit: 150 })), ...(await take({ limit: 150 }))])).toEqual(ids);
  });

  test('keeps to the limit of each type, and fills up with the others', async () => {
    const ids = await add({}, {}, {}, { type: 'b' }, { type: 'b' }, { type: 'b' });
    const types = [
      { name: 'a', limit: 1 },
      { name: 'b', limit: 5 },
    ];
    expect(idsOf(await take({ types, limit: 3 }))).toEqual([ids[0], ids[3], ids[4]]);
  });

  test('finds a higher priority in spite of a cursor, and an earlier due time without one', async () => {
    await add({});
    const { cursor } = await kit.claim();
    const [urgent, old] = await add({ priority: 1, availableAt: year(2001) }, { availableAt: year(2001) });
    expect(idsOf(await take({ cursor, limit: 1 }))).toEqual([urgent]);
    expect(idsOf(await take())).toEqual([old]);
  });

  test('by racing workers gives each message to one of them', async () => {
    const ids = await add(...Array.from({ length: 300 }, (_, n) => ({ type: n % 2 ? 'a' : 'b' })));
    const workers = await Promise.all(['w1', 'w2', 'w3'].map((instanceId) => kit.open({ instanceId })));
    const claimed: string[] = [];
    await Promise.all(
      workers.map((worker) =>
        until(async () => claimed.push(...idsOf(await take({ limit: 25 }, worker))) >= ids.length),
      ),
    );
    expect(claimed.sort()).toEqual(ids);
  });

  testLocking('skips a locked row without waiting', async () => {
    const [locked, free] = await add({}, {});
    await kit.store.cancel(await kit.begin(), locked!);
    expect(idsOf(await take())).toEqual([free]);
  });

  test('takes nothing from a paused stream', async () => {
    await add({}, { stream: 'other' });
    await harness.dataSource.query(
      `INSERT INTO ${harness.table('paused_stream')} (stream, paused_at) VALUES ('s', CURRENT_TIMESTAMP)`,
    );
    expect(await kit.claim()).toMatchObject({ messages: [], paused: true });
    expect(await take({ stream: 'other' })).toHaveLength(1);
  });

  test('leaves long content to readContents', async () => {
    const content = { payload: JSON.stringify('x'.repeat(9000)), metadata: '{"a":1}', extras: '{"b":2}' };
    const [id] = await add(content, {});
    expect(await take({ inlineLength: 100 })).toMatchObject([
      { deferred: true, payload: null, metadata: null, extras: null },
      { deferred: false, payload: '1' },
    ]);
    expect((await kit.worker.readContents([id!])).get(id!)).toEqual(content);
  });

  test.each([2, 1000])('says the same of its messages at a limit of %i', async (limit) => {
    await add({ availableAt: year(2001), payload: JSON.stringify('x'.repeat(200)) });
    await kit.expired();
    await add({});
    const [unusual, usual] = await take({ limit, inlineLength: 100 });
    expect(unusual).toMatchObject({ recovered: true, deferred: true, scheduledAt: Date.parse(year(2001)) });
    expect(usual).toMatchObject({ recovered: false, cancelRequested: false, ordered: false, deferred: false });
    expect(usual!.scheduledAt).toBe(usual!.createdAt);
  });

  test('returns a message whose body is missing, so that it can be failed', async () => {
    const [id] = await add({});
    await harness.dataSource.query(`DELETE FROM ${harness.table('body')}`);
    expect(await take()).toMatchObject([{ id, createdAt: null, payload: null, deferred: false }]);
    expect((await kit.worker.readContents([id!])).get(id!)).toBeUndefined();
  });
});

describe('an expired claim', () => {
  test('that was charged counts, with an error in the name of its owner', async () => {
    const [id] = await add({});
    await kit.expired();
    expect(await take()).toMatchObject([{ id, attempts: 2, recovered: true }]);
    expect(await kit.errors(id!)).toMatchObject([{ attempt: 1, instanceId: 'gone', name: 'WorkerLostError' }]);
  });

  test('that was only prefetched does not count', async () => {
    const [prefetched, started] = await add({}, { priority: 1 });
    await kit.expired({ charged: 1 });
    expect(await take()).toMatchObject([
      { id: started, attempts: 2 },
      { id: prefetched, attempts: 1, recovered: true },
    ]);
    expect(await kit.errors(prefetched!)).toEqual([]);
  });

  test('of a recovered message counts only after charge', async () => {
    await add({});
    await kit.expired();
    await kit.expired();
    const [third] = await kit.expired();
    expect(third).toMatchObject({ attempts: 2 });
    expect(await kit.worker.charge(third!)).toBe(true);
    expect(await take()).toMatchObject([{ attempts: 3 }]);
    expect(await kit.worker.charge(third!)).toBe(false);
  });

  test('stays recovered through a release, but not through an ordinary failure', async () => {
    await add({});
    await kit.expired();
    await kit.worker.settle([settlement((await take())[0]!, { state: 'New', refund: true })]);
    const [released] = await take();
    expect(released).toMatchObject({ recovered: true });
    await kit.worker.settle([settlement(released!, { state: 'New', error: ERROR })]);
    expect(await take()).toMatchObject([{ recovered: false }]);
  });
});

describe('heartbeat', () => {
  test('renews the leases that are still ours, and names the rest', async () => {
    await add({}, {}, {});
    const [retaken, finished, renewed] = await kit.expired();
    await take({ limit: 1 });
    await kit.worker.settle([settlement(finished!)]);
    const result = await kit.worker.heartbeat([retaken!, finished!, renewed!]);
    expect([...result.lost].sort()).toEqual([0, 1]);
    expect(result).toMatchObject({ skipped: [], cancelRequested: [], hasTwin: false, hasCancelRequests: false });
    expect(await take()).toEqual([]);
  });

  testLocking('does not wait for a locked row, nor call it lost', async () => {
    const claims = [await kit.running(), await kit.running()];
    await kit.worker.settle([settlement(claims[1]!)], await kit.begin());
    expect(await kit.worker.heartbeat(claims)).toMatchObject({ lost: [], skipped: [1] });
  });

  test('tells of a live twin, but not of a predecessor or another instance', async () => {
    await kit.worker.heartbeat([]);
    const then = await kit.schedules.now('autocommit');
    await until(async () => (await kit.schedules.now('autocommit')) > then + 5);
    const successor = await kit.open();
    await successor.heartbeat([]);
    await (await kit.open({ instanceId: 'ONE' })).heartbeat([]);
    expect(await successor.heartbeat([])).toMatchObject({ hasTwin: false });
    await kit.worker.heartbeat([]);
    expect(await successor.heartbeat([])).toMatchObject({ hasTwin: true });
  });

  test('lists the instance until it deregisters', async () => {
    await kit.worker.heartbeat([]);
    await kit.worker.heartbeat([]);
    await (await kit.open({ instanceId: 'two' })).heartbeat([]);
    expect(await harness.count('instance')).toBe(2);
    await kit.worker.deregister();
    expect([await harness.count('instance'), await harness.count('instance', `instance_id = 'two'`)]).toEqual([1, 1]);
  });
});

test('recoverOwn frees and fences the claims of this instance alone', async () => {
  const mine = await kit.running();
  await add({});
  await take({}, await kit.open({ instanceId: 'two' }));
  await recoverOwn((await kit.open()).connections, 'one');
  expect(await kit.worker.settle([settlement(mine)])).toEqual(['lost']);
  expect(await take()).toMatchObject([{ id: mine.id, attempts: 2, recovered: true }]);
});

test('abandon gives back, uncharged, what one token took', async () => {
  const [abandoned] = [await kit.running(), await kit.running()];
  await abandon(kit.worker.connections, abandoned.token);
  await abandon(kit.worker.connections, abandoned.token);
  expect(await take()).toMatchObject([{ id: abandoned.id, attempts: 1, recovered: false }]);
});
