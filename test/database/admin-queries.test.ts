import { handler, ValidationError, WaitTimeoutError, type ListOptions } from 'typeorm-outbox';
import { dialect } from '../support/database';
import { useHarness } from '../support/harness';
import { adminKit, Mail, Task, UNKNOWN_ID } from './fixtures/admin-kit';

const harness = useHarness();
const { admin, web, enqueue, drain, running } = adminKit(harness);
const ids = async (options: ListOptions) =>
  (await admin().list({ order: 'oldest', ...options })).messages.map(({ id }) => id);

describe('list and count', () => {
  test('select by each field of the filter', async () => {
    const done = await enqueue('', { entityId: 42, tenantId: 'a', userId: 'u' });
    const failed = await enqueue('no', { entityId: 42, correlationId: 'c', orderingKey: 'k' }, Mail);
    await drain();
    const cancelled = await enqueue('', { entityId: '42 ', tenantId: 'A' });
    await web().queue('autocommit').cancel(cancelled);
    const delayed = await enqueue('', { delay: '1h', entityId: "'; --%" });
    const held = await running();
    const { createdAt } = (await harness.get(cancelled))!;
    const justBefore = new Date(createdAt.getTime() - 1);

    const cases: [ListOptions, string[]][] = [
      [{}, [done, failed, cancelled, delayed, held]],
      [{ state: 'New' }, [delayed]],
      [{ state: 'in_progress' as never }, [held]],
      [{ state: ['FAILED' as never, 'Cancelled'] }, [failed, cancelled]],
      [{ state: 'Succeeded' }, [done]],
      [{ stream: 'mail' }, [failed]],
      [{ type: 'task' }, [done, cancelled, delayed]],
      [{ entityId: 42 }, [done, failed]],
      [{ entityId: "'; --%" }, [delayed]],
      [{ entityId: '42', state: 'Failed' }, [failed]],
      [{ tenantId: 'a' }, [done]],
      [{ userId: 'u' }, [done]],
      [{ correlationId: 'c' }, [failed]],
      [{ orderingKey: 'k' }, [failed]],
      [{ owner: 'busy' }, [held]],
      [{ delayed: true }, [delayed]],
      [{ errorName: 'NonRetryableError', errorMessage: 'no' }, [failed]],
      [{ errorMessage: 'NO' }, []],
      [{ createdAfter: justBefore }, [cancelled, delayed, held]],
      [{ createdBefore: justBefore.toISOString() }, [done, failed]],
      [{ finishedAfter: createdAt }, [cancelled]],
      [{ finishedBefore: createdAt }, [done, failed]],
      [{ state: 'New', blocking: true }, []],
    ];
    for (const [filter, expected] of cases) {
      expect({ filter, listed: await ids(filter), counted: await admin().count(filter) }).toEqual({
        filter,
        listed: expected,
        counted: expected.length,
      });
    }
  });

  test.each(['newest', 'oldest'] as const)(
    'pages, %s first, hold each message once while states change',
    async (order) => {
      const items = Array.from({ length: 9 }, (_, i) => ({ payload: '', entityId: 'e', delay: i % 2 ? '1h' : 0 }));
      const all = await web().queue('autocommit').enqueueMany(Task, items);
      const pages: string[][] = [];
      let cursor: string | undefined;
      do {
        const page = await admin().list({ entityId: 'e', order, limit: 3, cursor });
        pages.push(page.messages.map(({ id }) => id));
        cursor = page.nextCursor;
        if (pages.length === 1) await drain();
      } while (cursor);
      expect(pages).toHaveLength(3);
      expect(pages.flat()).toEqual(order === 'oldest' ? all : all.reverse());
    },
  );

  test('a list holds payloads only when asked', async () => {
    await enqueue('secret', { metadata: { a: 1 } });
    expect(JSON.stringify(await admin().list())).not.toContain('secret');
    expect((await admin().list({ includePayload: true })).messages).toMatchObject([
      { payload: 'secret', metadata: { a: 1 } },
    ]);
  });

  test.each([
    [{ state: 'Dead' }, "'Dead' is not a state"],
    [{ state: [] }, 'at least one state'],
    [{ entity: 1 }, "unknown option 'entity'"],
    [{ entityId: '' }, 'entityId: must not be empty'],
    [{ limit: 0 }, 'from 1 to 1000'],
    [{ cursor: 'x' }, 'cursor'],
    [{ createdAfter: 'yesterday' }, 'createdAfter'],
  ])('%j is refused', async (options, reason) => {
    const listing = admin().list(options as never);
    await expect(listing).rejects.toThrow(reason);
    await expect(listing).rejects.toBeInstanceOf(ValidationError);
  });
});

describe('get', () => {
  test("gives each attempt's error, and the last with its stack", async () => {
    const id = await enqueue();
    await harness.worker([handler(Task, (_message, { attempt }) => Promise.reject(new TypeError(`try ${attempt}`)))]);
    const message = await harness.reaches(id, 'Failed');
    expect(message.errors.map(({ attempt, message }) => `${attempt}: ${message}`)).toEqual([
      '1: try 1',
      '2: try 2',
      '3: try 3',
    ]);
    expect(message.error).toEqual({
      name: 'TypeError',
      message: 'try 3',
      stack: expect.stringContaining('admin-queries'),
    });
  });

  test("shows the outcome's own error when no attempt recorded it", async () => {
    const id = await enqueue('first');
    await drain();
    await harness.dataSource.query(`UPDATE ${harness.table('outcome')} SET error_message = 'final'`);
    expect((await admin().get(id))!.error).toEqual({ name: 'NonRetryableError', message: 'final' });
  });

  test('shows a damaged message', async () => {
    const [garbled, bodiless] = [await enqueue(), await enqueue()];
    // PostgreSQL's json column refuses text that is not JSON, so a test has to lift that first.
    if (dialect === 'postgres') {
      await harness.dataSource.query(`DROP VIEW ${harness.table('message')}`);
      await harness.dataSource.query(`ALTER TABLE ${harness.table('body')} ALTER payload TYPE text`);
    }
    await harness.dataSource.query(`UPDATE ${harness.table('body')} SET payload = '{oops', metadata = '7'`);
    await harness.dataSource.query(`DELETE FROM ${harness.table('body')} WHERE id = '${bodiless}'`);
    expect(await admin().get(garbled)).toMatchObject({ payload: '{oops', payloadUnreadable: true, metadata: {} });
    expect(await admin().get(bodiless)).toMatchObject({ state: 'New', type: 'task', payload: undefined });
    expect(await ids({ includePayload: true })).toEqual([garbled, bodiless]);
    if (dialect === 'postgres') {
      await harness.dataSource.query(`ALTER TABLE ${harness.table('body')} ALTER payload TYPE json USING NULL`);
    }
  });

  test('takes an id in either case, and gives undefined for any other', async () => {
    const id = await enqueue();
    expect((await admin().get(id.toUpperCase()))!.id).toBe(id);
    expect(await admin().get(UNKNOWN_ID)).toBeUndefined();
    expect(await admin().get('nonsense')).toBeUndefined();
  });
});

describe('waitFor', () => {
  test('resolves with the final state', async () => {
    const waits = [await enqueue(), await enqueue('no')].map((id) => admin().waitFor(id));
    await drain();
    expect(await Promise.all(waits)).toEqual(['Succeeded', 'Failed']);
  });

  test('rejects at the timeout, or when its signal aborts', async () => {
    const id = await enqueue();
    await expect(admin().waitFor(id, { timeout: 50 })).rejects.toBeInstanceOf(WaitTimeoutError);
    await expect(admin().waitFor(UNKNOWN_ID, { timeout: 50 })).rejects.toThrow('did not finish in 50 ms');
    await expect(admin().waitFor(id, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    await expect(admin().waitFor('x')).rejects.toThrow('not a message id');
  });
});
