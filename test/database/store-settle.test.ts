import { randomUUID } from 'node:crypto';
import { until } from '../support/harness';
import { ERROR, HOUR, idsOf, newMessage, settlement, useStore } from '../support/store';

const kit = useStore();
const { add, take, row, harness } = kit;

describe('settle', () => {
  test('acknowledges in bulk, and answers for each claim in its place', async () => {
    await add(...Array.from({ length: 2200 }, () => ({})));
    const claims = (await take({ limit: 2200 })).reverse();
    claims[7]!.token = randomUUID();
    const results = await kit.worker.settle(claims.map((claim) => settlement(claim)));
    expect(results).toEqual(claims.map((_, n) => (n === 7 ? 'lost' : 'Succeeded')));
    expect(await harness.count('pending')).toBe(1);
    expect(await row(claims[0]!.id)).toMatchObject({ state: 'Succeeded', attempts: 1, finishedAt: expect.any(Number) });
    expect(await kit.worker.heartbeat(claims)).toMatchObject({ lost: { length: 2200 } });
  });

  test("takes no claim's token for another's", async () => {
    const [a, b] = [await kit.running(), await kit.running()];
    const settle = (...claims: (typeof a)[]) => kit.worker.settle(claims.map((claim) => settlement(claim)));
    expect(await settle({ ...a, token: b.token }, { ...b, token: a.token })).toEqual(['lost', 'lost']);
    expect(await settle({ ...a, token: b.token }, b)).toEqual(['lost', 'Succeeded']);
    expect(await row(a.id)).toMatchObject({ state: 'InProgress' });
  });

  test('applies a mixture of states in one call', async () => {
    const states = ['Failed', 'New', 'Succeeded', 'Cancelled'] as const;
    await add({}, {}, {}, {});
    const claims = await take();
    expect(await kit.worker.settle(claims.map((claim, n) => settlement(claim, { state: states[n] })))).toEqual(states);
    for (const [n, { id }] of claims.entries()) expect(await row(id)).toMatchObject({ state: states[n], owner: null });
  });

  test('keeps the attempt and its error for a retry, and delays it', async () => {
    const claim = await kit.running();
    await kit.worker.settle([settlement(claim, { state: 'New', delay: 1000 * HOUR, error: ERROR })]);
    const errors = await kit.errors(claim.id);
    expect(errors).toMatchObject([{ ...ERROR, attempt: 1, instanceId: 'one' }]);
    expect(await row(claim.id)).toMatchObject({ attempts: 1, availableAt: errors[0]!.failedAt + 1000 * HOUR });
    expect(await take()).toEqual([]);
  });

  test('with a refund gives back the attempt, keeps the due time and records no error', async () => {
    const claim = await kit.running({ availableAt: '2020-01-01T00:00:00.000Z' });
    await kit.worker.settle([settlement(claim, { state: 'New', refund: true, error: ERROR })]);
    expect(await row(claim.id)).toMatchObject({ state: 'New', attempts: 0, availableAt: Date.UTC(2020, 0) });
    expect(await kit.errors(claim.id)).toEqual([]);
  });

  test('keeps the error of each attempt, oldest first', async () => {
    const first = await kit.running();
    await kit.worker.settle([settlement(first, { state: 'New', error: ERROR })]);
    const last = { name: 'E', message: `'"\\ 😀 ${'x'.repeat(4000)}` };
    await kit.worker.settle([settlement((await take())[0]!, { state: 'Failed', error: last })]);
    expect(await kit.errors(first.id)).toMatchObject([ERROR, { ...last, stack: null, attempt: 2 }]);
  });

  test('keeps the error with the outcome of a refunded failure', async () => {
    const claim = await kit.running();
    await kit.worker.settle([settlement(claim, { state: 'Failed', refund: true, error: ERROR })]);
    expect(await harness.count('message', `attempts = 0 AND error = 'TypeError: It broke'`)).toBe(1);
  });

  test.each(['Succeeded', 'New', 'Failed', 'Cancelled'] as const)(
    'as %s with an old token changes nothing',
    async (state) => {
      await add({});
      const [late] = await kit.expired();
      await take();
      const before = [await kit.row(late!.id), await kit.errors(late!.id)];
      const change = settlement(late!, { state, error: ERROR, followUp: newMessage() });
      expect(await kit.worker.settle([change])).toEqual(['lost']);
      expect([await kit.row(late!.id), await kit.errors(late!.id)]).toEqual(before);
      expect(await harness.count('body')).toBe(1);
    },
  );

  test('a second time is lost', async () => {
    const change = settlement(await kit.running(), { state: 'Failed', error: ERROR, followUp: newMessage() });
    expect([await kit.worker.settle([change]), await kit.worker.settle([change])]).toEqual([['Failed'], ['lost']]);
    expect(idsOf(await take())).toEqual([change.followUp!.id]);
  });

  test('changes nothing if the follow-up cannot be written, and does not call that transient', async () => {
    const claim = await kit.running();
    const change = settlement(claim, { state: 'Failed', error: ERROR, followUp: newMessage({ id: claim.id }) });
    const error = await kit.worker.settle([change]).catch((thrown) => thrown);
    expect(kit.worker.connections.isTransient(error)).toBe(false);
    expect(await row(claim.id)).toMatchObject({ state: 'InProgress' });
    expect(await kit.errors(claim.id)).toEqual([]);
  });

  test('in a transaction follows its rollback or commit, follow-up and all', async () => {
    const change = settlement(await kit.running(), { followUp: newMessage() });
    const [undone, done] = [await kit.begin(), await kit.begin()];
    expect(await kit.worker.settle([change], undone)).toEqual(['Succeeded']);
    await undone.rollback();
    expect(await take()).toEqual([]);
    expect(await kit.worker.settle([change], done)).toEqual(['Succeeded']);
    await done.commit();
    expect(idsOf(await take())).toEqual([change.followUp!.id]);
  });
});

describe('purge', () => {
  async function finish(count: number, stream = 's') {
    await add(...Array.from({ length: count }, () => ({ stream })));
    const claims = await take({ stream, limit: count });
    await kit.worker.settle(claims.map((claim) => settlement(claim, { state: 'Failed', error: ERROR })));
    const then = await kit.schedules.now('autocommit');
    await until(async () => (await kit.schedules.now('autocommit')) > then + 5);
  }

  test('deletes a batch of old finished messages of one stream, with their errors', async () => {
    await finish(3);
    await finish(1, 'other');
    await add({ availableAt: '2001-01-01T00:00:00.000Z' });
    expect(await kit.purge('s', 90 * 24 * HOUR, 10)).toBe(0);
    expect([await kit.purge('s', 1, 2), await kit.purge('s', 1, 2)]).toEqual([2, 1]);
    const tables = ['body', 'pending', 'outcome', 'attempt_error'];
    expect(await Promise.all(tables.map((table) => harness.count(table)))).toEqual([2, 1, 1, 1]);
  });

  test('by several workers at once deletes each message once', async () => {
    await finish(200);
    let purged = 0;
    const purge = async () => {
      const count = await kit.purge('s', 1, 30);
      return (purged += count) >= 200;
    };
    await Promise.all([until(purge), until(purge), until(purge)]);
    expect([purged, await harness.count('body')]).toEqual([200, 0]);
  });
});
