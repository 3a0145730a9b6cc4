import { defineMessage, schemaSql } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

// A claim of release 0.2.0 that began before the migration goes on with version 2's text of the function claim, and then
// calls version 3's lock_due. These tests put that text back to stand for such a claim.
const t = useHarness();
const Task = defineMessage<number>('task');

beforeEach(async () => {
  const version2 = schemaSql({ database: 'postgres', schema: t.schema, from: 1, to: 2 });
  await t.dataSource.query(/^CREATE OR REPLACE FUNCTION \S+\.claim\([^]*?^END \$\$;/m.exec(version2)![0]);
});

async function claim(cursorOrChosen: string | null) {
  const [summary, ...rows] = await t.dataSource.query(
    `SELECT * FROM ${t.table('claim')}('default', '{task}', '{1}', 1, 1, gen_random_uuid(), 'me', 60000, 1000, $1)`,
    [cursorOrChosen],
  );
  return { cursor: JSON.parse(summary.payload).cursor as string, ids: rows.map(({ id }) => id) };
}

function enqueueThree() {
  const items = [1, 2, 3].map((payload) => ({ payload }));
  return t.host().queue('autocommit').enqueueMany(Task, items);
}

test('a claim that spans the migration takes the next message, and gives a cursor', async () => {
  const ids = await enqueueThree();
  const first = await claim(null);
  expect(first).toEqual({ ids: [ids[0]], cursor: expect.stringContaining(ids[0]!) });
  expect((await claim(first.cursor)).ids).toEqual([ids[1]]);
});

test('a claim that spans the migration takes only what a throttle has chosen', async () => {
  const ids = await enqueueThree();
  expect(await claim(JSON.stringify([ids[2]]))).toEqual({ ids: [ids[2]], cursor: '{}' });
  expect((await claim('[]')).ids).toEqual([]);
});
