import fc from 'fast-check';
import { defineMessage, handler, ValidationError, type Message } from 'typeorm-outbox';
import { z } from 'zod';
import { gate, until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const harness = useHarness();
const ledger = useLedger(harness);
const Any = defineMessage('any');
const queue = (options = {}) => harness.host(options).queue('autocommit');

/** What a handler gets of all that is due, in order. */
async function deliver(...types: (typeof Any)[]) {
  const got: Message[] = [];
  const handlers = types.map((type) => handler(type, (message) => void got.push(message)));
  await harness.host({ handlers, consumers: { default: { maxConcurrentHandlers: 1 } } }).drain();
  return got;
}

describe('options', () => {
  test('the envelope reaches the handler and admin.get, with ids as text', async () => {
    const got = gate<Message>();
    const worker = await harness.worker([handler(Any, got.open)], { streams: ['mail'], consumers: { mail: {} } });
    const ids = { entityId: 0, userId: 2n ** 64n, tenantId: "o'Brien", correlationId: ' c ' };
    const id = await worker.queue('autocommit').enqueue(Any, [1], { ...ids, stream: 'mail', metadata: { a: [null] } });
    const expected = {
      ...{ id, type: 'any', stream: 'mail', payload: [1], metadata: { a: [null] }, createdAt: expect.any(Date) },
      ...{ entityId: '0', userId: '18446744073709551616', tenantId: "o'Brien", correlationId: ' c ' },
    };
    expect(id).toMatch(/^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/);
    expect(await got.opened).toEqual(expected);
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ ...expected, attempts: 1, error: undefined });
  });

  test('each item of enqueueMany has its own, and the ids come back in order', async () => {
    const availableAt = new Date('2099-01-31T09:00:00.123Z');
    const ids = await queue({ streams: ['mail'] }).enqueueMany(Any, [
      { payload: 0, delay: '90m', priority: -4 },
      { payload: 1, availableAt, stream: 'mail' },
      { payload: 2, availableAt: '2099-01-31T10:00:00.123+01:00', entityId: null },
    ]);
    const [delayed, dated, zoned] = await Promise.all(ids.map(harness.get));
    expect(delayed).toMatchObject({ payload: 0, priority: -4, state: 'New', attempts: 0 });
    expect(+delayed!.availableAt - +delayed!.createdAt).toBe(90 * 60_000);
    expect(dated).toMatchObject({ payload: 1, availableAt, stream: 'mail' });
    expect(zoned).toMatchObject({ payload: 2, availableAt, entityId: undefined });
    expect(await deliver(Any)).toEqual([]);
    expect(await queue().enqueueMany(Any, [])).toEqual([]);
  });

  test("a delayed message runs once it is due by the database's clock, however wrong the process's is", async () => {
    const now = Date.now;
    const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + 86_400_000);
    harness.onCleanup(() => clock.mockRestore());
    const worker = await harness.worker([handler(Any, () => undefined)]);
    const [soon, later] = await queue().enqueueMany(Any, [
      { payload: 1, delay: 300 },
      { payload: 2, delay: '1h' },
    ]);
    const done = await harness.reaches(soon!, 'Succeeded');
    await worker.drain();
    expect(+done.finishedAt! - +done.createdAt).toBeGreaterThanOrEqual(300);
    expect(+done.createdAt).toBeLessThan(Date.now() - 43_200_000);
    expect(await harness.get(later!)).toMatchObject({ state: 'New', attempts: 0 });
  });

  test('due messages run by priority, then due time, then enqueue order, across types', async () => {
    const Other = defineMessage('other');
    const Urgent = defineMessage('urgent', { priority: 5 });
    const availableAt = new Date('2020-01-01T00:00:00Z');
    await harness.dataSource.transaction(async (tx) => {
      const scoped = harness.host().queue(tx);
      await scoped.enqueue(Urgent, 9, { priority: -1 });
      await scoped.enqueue(Other, 6);
      await scoped.enqueue(Any, 7);
      await scoped.enqueue(Other, 8);
      await scoped.enqueue(Other, 3, { availableAt });
      await scoped.enqueue(Any, 4, { availableAt });
      await scoped.enqueue(Other, 5, { availableAt });
      await scoped.enqueue(Any, 2, { availableAt: '2019-01-01T00:00:00Z' });
      await scoped.enqueue(Urgent, 1);
      await scoped.enqueue(Any, 0, { priority: 6 });
    });
    expect((await deliver(Any, Other, Urgent)).map(({ payload }) => payload)).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
  });

  test('admin.get gives undefined for an unknown id or one that is no id, and takes upper case', async () => {
    const id = await queue().enqueue(Any, 1);
    expect(await harness.get(id.toUpperCase())).toMatchObject({ id });
    expect(await harness.get('00000000-0000-7000-8000-000000000000')).toBeUndefined();
    expect(await harness.get("'; --")).toBeUndefined();
  });
});

describe('a payload', () => {
  test('of any JSON arrives unchanged', async () => {
    const awkward = [undefined, null, '', -0, 1e21, '\0\ud800\\u0000"😀', 'NULL', JSON.parse('{"__proto__":{"a":1}}')];
    const payloads = [...awkward, ...fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 2, numRuns: 100 })];
    await queue().enqueueMany(
      Any,
      payloads.map((payload) => ({ payload })),
    );
    const got = (await deliver(Any)).map(({ payload }) => payload);
    expect(got).toEqual(payloads);
    expect(JSON.stringify(got)).toBe(JSON.stringify(payloads));
  });

  test('gets its defaults and transforms once, and a coerced Date arrives as a Date', async () => {
    const schema = z.object({
      n: z.number().transform((n) => n * 2),
      tag: z.string().default('x'),
      at: z.coerce.date(),
    });
    const Typed = defineMessage('typed', { schema });
    await queue().enqueue(Typed, { n: 2, at: new Date(5) });
    expect(await deliver(Typed)).toMatchObject([{ payload: { n: 4, tag: 'x', at: new Date(5) } }]);
  });

  test('of exactly maxPayloadBytes is delivered, also to a worker that prefetches', async () => {
    const payload = 'é'.repeat(512 * 1024 - 1);
    const got = gate<Message>();
    await harness.worker([handler(Any, got.open)], { consumers: { default: { prefetch: 1000 } } });
    await queue().enqueue(Any, payload);
    expect((await got.opened).payload === payload).toBe(true);
    await expect(queue().enqueue(Any, `${payload}x`)).rejects.toThrow('maxPayloadBytes (1048576 bytes)');
  });

  test('is taken as it was at the call', async () => {
    const payload = { n: 1 };
    const enqueued = queue().enqueue(Any, payload);
    payload.n = 2;
    expect(await harness.get(await enqueued)).toMatchObject({ payload: { n: 1 } });
  });
});

describe('bad input is refused with its field named, and the transaction stays usable', () => {
  const circular: Record<string, unknown> = {};
  circular.self = circular;
  const Strict = defineMessage('strict', { schema: z.object({ items: z.array(z.object({ id: z.uuid() })) }) });
  const Dated = defineMessage('dated', { schema: z.object({ at: z.date() }) });
  const long = 'x'.repeat(256);

  test.each<[string, unknown, unknown, object?]>(
    [
      ['payload.items[0].id', Strict, { items: [{ id: 'no' }] }],
      ['payload.at is a Date', Any, { at: new Date() }],
      ['z.coerce.date()', Dated, { at: new Date() }],
      ['payload.a[1] is a BigInt', Any, { a: [1, 2n] }],
      ['payload.a is NaN', Any, { a: NaN }],
      ['payload[0] is undefined', Any, [undefined]],
      ['payload.a is a function', Any, { a() {} }],
      ['payload.a is of type Map', Any, { a: new Map() }],
      ['payload.a is of type Uint8Array', Any, { a: Buffer.from('a') }],
      ['payload.a is an instance of Money', Any, { a: new (class Money {})() }],
      ['payload.self is a circular reference', Any, circular],
      ['deeper than the limit of 100', Any, JSON.parse('['.repeat(101) + ']'.repeat(101))],
      ['payload is over maxPayloadBytes', Any, 'x'.repeat(2 ** 20)],
      ['takes a message definition', 'any', 1],
      ["not 'any:failed'", Any.failed, 1],
      ["unknown option 'dealy'", Any, 1, { dealy: 5 }],
      ["the stream 'mial' is not declared", Any, 1, { stream: 'mial' }],
      ['stream: is longer than the limit of 100', Any, 1, { stream: 'x'.repeat(101) }],
      ['entityId: is longer than the limit of 255', Any, 1, { entityId: long }],
      ['userId: holds a NUL', Any, 1, { userId: 'a\0' }],
      ['tenantId: must not be empty', Any, 1, { tenantId: '' }],
      ['correlationId: 9007199254740992 is not a number that keeps', Any, 1, { correlationId: 2 ** 53 }],
      ['metadata is over its limit (8192 bytes)', Any, 1, { metadata: { a: 'x'.repeat(8185) } }],
      ['metadata.at is a Date', Any, 1, { metadata: { at: new Date() } }],
      ['metadata: must be an object', Any, 1, { metadata: [] }],
      ["delay: 'soon' is not a duration", Any, 1, { delay: 'soon' }],
      ['delay: must be from 0ms', Any, 1, { delay: -1 }],
      ['delay or availableAt, not both', Any, 1, { delay: 1, availableAt: new Date() }],
      ['availableAt: must be a Date', Any, 1, { availableAt: new Date(NaN) }],
      ['availableAt: must be a Date', Any, 1, { availableAt: '2030-01-01T09:00:00' }],
      ['priority: must be a whole number', Any, 1, { priority: 1.5 }],
      ['priority: must be a whole number', Any, 1, { priority: 2 ** 31 }],
    ].map((row) => [row[0], row[1], row[2], row[3]] as never),
  )('%s', async (text, type, payload, options) => {
    await harness.dataSource.transaction(async (tx) => {
      const refused = harness
        .host()
        .queue(tx)
        .enqueue(type as never, payload, options);
      await expect(refused).rejects.toThrow(ValidationError);
      await expect(refused).rejects.toThrow(text);
      await ledger.add(tx, 1);
    });
    expect(await ledger.balance()).toBe(1);
    expect(await harness.count('body')).toBe(0);
  });

  test('one bad item keeps out the whole of an enqueueMany', async () => {
    const refused = queue().enqueueMany(Any, [{ payload: 1 }, { payload: { n: 1n } }]);
    await expect(refused).rejects.toThrow("item 1 of 'any': payload.n");
    expect(await harness.count('body')).toBe(0);
  });
});

test('names, ids and metadata at their limits are kept whole, also in a MessageFailed', async () => {
  const stream = 's'.repeat(100);
  const Long = defineMessage('é'.repeat(200), { stream, retry: { maxAttempts: 1 } });
  const id = '語'.repeat(255);
  const envelope = { entityId: id, userId: id, tenantId: id, correlationId: id, metadata: { a: 'x'.repeat(8184) } };
  const heard: unknown[] = [];
  const worker = await harness.worker(
    [handler(Long, () => Promise.reject(new Error())), handler(Long.failed, ({ message }) => heard.push(message))],
    { streams: [stream], consumers: { [stream]: {} }, instanceId: id },
  );
  await worker.queue('autocommit').enqueue(Long, 1, envelope);
  expect(await until(() => heard[0])).toMatchObject({ ...envelope, type: Long.name, stream });
});

test('65,536 messages in one call are stored together', async () => {
  const items = Array.from({ length: 65_536 }, (_, payload) => ({ payload }));
  const ids = await harness.dataSource.transaction((tx) => harness.host().queue(tx).enqueueMany(Any, items));
  expect(await harness.count('pending')).toEqual(65_536);
  expect(new Set(ids).size).toEqual(65_536);
  expect(await harness.get(ids[65_535]!)).toMatchObject({ payload: 65_535 });
}, 120_000);
