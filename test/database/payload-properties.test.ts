import fc from 'fast-check';
import { defineMessage, handler, NonRetryableError, ValidationError, type JsonValue } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Any = defineMessage<JsonValue>('any');
const seed = 20_270_101;

/** What trips up JSON, SQL literals, array literals, or the encoding of a column. */
const AWKWARD = [
  '\0',
  '\ud83d',
  '\ude00',
  '😀',
  '"',
  "'",
  '\\',
  '\\u0000',
  '{',
  '}',
  ',',
  'NULL',
  '$1',
  '\n',
  '\u2028',
  ' ',
];
const unit = fc.oneof(fc.constantFrom(...AWKWARD), fc.nat(0xffff).map(String.fromCharCode));
const text = fc.string({ unit });
const key = fc.oneof(text, fc.constantFrom('__proto__', 'constructor', 'toJSON', 'length', '0'));
const number = fc.oneof(fc.double({ noNaN: true, noDefaultInfinity: true }), fc.maxSafeInteger(), fc.constant(-0));
const { json } = fc.letrec<{ json: JsonValue }>((tie) => ({
  json: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(text, number, fc.boolean(), fc.constant(null)),
    fc.array(tie('json'), { maxLength: 5 }),
    fc.dictionary(key, tie('json'), { maxKeys: 5, noNullPrototype: true }),
  ),
}));

/** Tells apart all that a handler could: -0 from 0, the order of keys, and an own key named `__proto__`. */
function fingerprint(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).filter(([, field]) => field !== undefined);
  return [Object.prototype.toString.call(value), entries.map(([name, field]) => [name, fingerprint(field)])];
}

test.each([0, 10_000])('any JSON comes back unchanged from the database, with a prefetch of %i', async (prefetch) => {
  // With the larger prefetch, the long ones are read apart from their claim.
  const padded = fc.tuple(json, fc.constant('é'.repeat(4000)));
  const payloads = fc.sample(fc.oneof({ arbitrary: json, weight: 5 }, { arbitrary: padded, weight: 1 }), {
    seed,
    numRuns: 200,
  });
  const [handled, failed] = [new Map(), new Map()];
  const fail = handler(Any, ({ id, payload, metadata }) => {
    handled.set(id, [payload, metadata.note]);
    throw new NonRetryableError('So that it also goes through a MessageFailed.');
  });
  const hear = handler(Any.failed, ({ message }) => failed.set(message.id, [message.payload, message.metadata.note]));
  const consumers = { default: { maxConcurrentHandlers: 20, prefetch } };
  const host = harness.host({ handlers: [fail, hear], consumers });
  const notes = fc.sample(text, { seed, numRuns: payloads.length });
  const items = payloads.map((payload, i) => ({ payload, metadata: { note: notes[i]! } }));

  const queue = host.queue('autocommit');
  const ids = await queue.enqueueMany(Any, items.slice(0, 150));
  for (const { payload, metadata } of items.slice(150)) ids.push(await queue.enqueue(Any, payload, { metadata }));
  await host.drain();

  for (const [i, id] of ids.entries()) {
    const sent = fingerprint([payloads[i], notes[i]]);
    expect(fingerprint(handled.get(id))).toEqual(sent);
    expect(fingerprint(failed.get(id))).toEqual(sent);
    if (i % 10 === 0) expect(fingerprint((await harness.get(id))!.payload)).toEqual(fingerprint(payloads[i]));
  }
});

test('any value at all is either refused, with its field named, or reaches the handler unchanged', async () => {
  let received: unknown;
  const host = harness.host({ handlers: [handler(Any, ({ payload }) => (received = payload))] });
  const anything = fc.anything({
    key,
    maxDepth: 2,
    maxKeys: 3,
    withBigInt: true,
    withBoxedValues: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withNullPrototype: true,
    withSparseArray: true,
    withTypedArray: true,
  });
  const endings = new Set<string>();

  await fc.assert(
    fc.asyncProperty(fc.oneof(anything, json), async (payload) => {
      const error = await host.dispatcher.send(Any, payload as JsonValue).catch((thrown) => thrown);
      endings.add(error ? 'refused' : 'delivered');
      if (!error) return expect(fingerprint(received)).toEqual(fingerprint(payload));
      expect(error).toBeInstanceOf(ValidationError);
      expect(error.message).toMatch(/^Cannot send 'any': payload/);
    }),
    { seed, numRuns: 2000 },
  );
  expect(endings.size).toBe(2);
});
