import { randomUUID } from 'node:crypto';
import { defineMessage } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

// One message is enqueued and claimed by lighter statements than many are. They must come to the same.
const t = useHarness();
const Task = defineMessage<number>('task', { priority: 3, retry: { maxAttempts: 7 } });
const sql = (text: string, parameters?: unknown[]) => t.dataSource.query(text, parameters);

describe('the enqueue of one message', () => {
  test('writes the rows that a bulk enqueue writes', async () => {
    const queue = t.host().queue('autocommit');
    const options = { entityId: 'e', userId: 'u', tenantId: 't', correlationId: 'c', metadata: { a: 'é\\"' } };
    const item = { payload: 1, ...options };
    await queue.enqueueMany(Task, [item, item]);
    for (let n = 0; n < 2; n++) await queue.enqueue(Task, 1, options);

    const kinds = await sql(
      `SELECT count(*)::integer AS count FROM ${t.table('body')} b JOIN ${t.table('pending')} p USING (id)
       WHERE b.created_at = b.scheduled_at AND b.created_at = p.available_at
       GROUP BY to_jsonb(b) - '{id,created_at,scheduled_at}'::text[], to_jsonb(p) - '{id,available_at}'::text[]`,
    );
    expect(kinds).toEqual([{ count: 4 }]);
  });
});

describe('a claim that sights one row', () => {
  const [PAST, FUTURE] = [`now() - interval '1 hour'`, `now() + interval '1 hour'`];

  async function add(type: string, priority: number, due: string): Promise<string> {
    const id = randomUUID();
    await sql(
      `INSERT INTO ${t.table('pending')} (id, stream, type, priority, available_at) VALUES ($1, 's', $2, $3, ${due})`,
      [id, type, priority],
    );
    return id;
  }

  async function claim(limitOfB = 5): Promise<string[]> {
    const rows = await sql(
      `SELECT id FROM ${t.table('claim_messages')}('s', '{a,b}', $1, 5, 5, $2, 'me', 60000, 1000, NULL, NULL) WHERE id IS NOT NULL`,
      [[5, limitOfB], randomUUID()],
    );
    return rows.map(({ id }: { id: string }) => id);
  }

  test('takes it once, from under a higher priority that is not due', async () => {
    await add('a', 9, FUTURE);
    const id = await add('a', 0, PAST);
    expect({ firstClaim: await claim(), secondClaim: await claim() }).toEqual({ firstClaim: [id], secondClaim: [] });
  });

  test('leaves one of a lower priority that is not due', async () => {
    await add('a', 9, FUTURE);
    await add('a', 0, FUTURE);
    expect(await claim()).toEqual([]);
  });

  test.each(['b', 'other'])('leaves one of the type %s, for which it has no room', async (type) => {
    await add(type, 0, PAST);
    expect(await claim(0)).toEqual([]);
  });

  test('records the lost attempt of one whose lease has expired', async () => {
    const id = await add('a', 0, PAST);
    await claim();
    await sql(`UPDATE ${t.table('pending')} SET lease_until = ${PAST}`);
    expect(await claim()).toEqual([id]);
    expect(await t.count('attempt_error')).toBe(1);
  });
});
