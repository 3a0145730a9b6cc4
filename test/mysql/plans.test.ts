import { randomUUID } from 'node:crypto';
import { NIL } from 'uuid';
import { HOUR, newMessage, settlement, useStore } from '../support/store';

const kit = useStore();
const { add, take, harness } = kit;
const BACKLOG = 3000;
const many = (fields: object, count = BACKLOG) => Array.from({ length: count }, () => fields);

/** How many rows and index entries the server reads for `work`. A worker's one idle connection does all of it. */
async function readsOf(work: () => Promise<unknown>): Promise<number> {
  const count = async () => {
    const rows = await kit.worker.connections
      .in('autocommit')
      .select<{ Value: string }>(() => `SHOW SESSION STATUS LIKE 'Handler_read%'`);
    return rows.reduce((sum, { Value }) => sum + Number(Value), 0);
  };
  const [first, second] = [await count(), await count()];
  await work();
  return (await count()) - second - (second - first);
}

describe.each(['of the empty tables', 'that are fresh'])('with statistics %s', (statistics) => {
  const analyse = () =>
    harness.dataSource.query(`ANALYZE TABLE ${['pending', 'body', 'outcome', 'nudge'].map(harness.table)}`);
  async function fill(...messages: object[]) {
    if (statistics !== 'that are fresh') await analyse();
    await add(...messages);
    if (statistics === 'that are fresh') await analyse();
  }

  test('a claim, an acknowledgement and a purge read rows in proportion to what they take', async () => {
    await fill(...many({}), ...many({ type: 'b' }), ...many({ type: 'other' }), ...many({ delay: HOUR, priority: 5 }));
    await kit.worker.settle((await take({ limit: 1000 })).map((claim) => settlement(claim)));
    let claims: Awaited<ReturnType<typeof take>> = [];

    expect(await readsOf(async () => (claims = await take({ limit: 10 })))).toBeLessThan(200);
    expect(claims).toHaveLength(10);
    expect(await readsOf(() => kit.worker.settle(claims.map((claim) => settlement(claim))))).toBeLessThan(100);
    expect(await readsOf(async () => expect(await kit.purge('s', 0, 10)).toBe(10))).toBeLessThan(500);
  });

  // With two priorities, each type has five ranges: theirs, and those between and around them.
  test.each([2, 50])('a poll for %i types does not walk over delayed messages', async (count) => {
    await fill(...many({ delay: HOUR }), ...many({ delay: HOUR, priority: -3 }));
    const types = ['a', ...many({}, count - 1).map(() => randomUUID())].map((name) => ({ name, limit: 10 }));
    await take({ types });
    expect(await readsOf(async () => expect(await take({ types })).toEqual([]))).toBeLessThan(50 + 5 * count);
  });

  test('an ordering key gets its next head without a walk along its line', async () => {
    await fill(...many({ orderingKey: 'o' }));
    await kit.worker.settle([settlement((await take())[0]!)]);
    expect(await readsOf(async () => expect(await take()).toHaveLength(1))).toBeLessThan(100);
  });

  test('a walk over groups does not read all of a group', async () => {
    const groupIds = [randomUUID(), randomUUID()].sort();
    await fill(...groupIds.flatMap((groupId) => many({ groupId })));
    const walk = () =>
      kit.worker.connections.walkGroups({ stream: 's', types: ['a'], after: NIL, groups: 5, each: 2 }, () => ({
        one: '1',
      }));
    expect(await readsOf(walk)).toBeLessThan(400);
    expect((await walk()).groups).toMatchObject(groupIds.map((groupId) => ({ groupId, heads: { length: 2 } })));
  });

  test('a keyed enqueue reads a few rows', async () => {
    await fill(...many({}), ...many({}, 300).map((_, n) => ({ key: `k${n}` })));
    const enqueue = () => kit.worker.connections.in('autocommit').enqueue([newMessage({ key: 'k7', replace: true })]);
    expect(await readsOf(enqueue)).toBeLessThan(20);
  });
});
