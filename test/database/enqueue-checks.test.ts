// The checks of an enqueue stand four times: in TypeScript, and in each database's send and publish. This one table holds
// them to the same rules. Checks of values that only JavaScript has, such as a BigInt, are in enqueue.test.ts.
import { defineEvent, defineMessage, handler } from 'typeorm-outbox';
import { useHarness } from '../support/harness';
import { callSql, type SqlArguments } from '../support/sql-interface';
import { testExceptOnBabelfish } from '../support/sql-server';

const t = useHarness();
const BASICS = { type: 'invoice.send', payload: '{"id": 7}' };

interface Case {
  /** The arguments of send, beyond `BASICS`. The TypeScript call is derived from them. */
  readonly given: SqlArguments;
  readonly isEvent?: boolean;
}

interface Refusal extends Case {
  readonly needsSubscription?: boolean;
  readonly inSql: RegExp;
  /** Left out where TypeScript cannot make the mistake, or does not check for it. */
  readonly inTypeScript?: RegExp;
}

const camelCase = (name: string) => name.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase());
const optionOf = (argument: string) => (argument === 'group_key' ? 'group' : camelCase(argument));

function writeInSql({ given, isEvent }: Case): Promise<string> {
  return callSql(t.dataSource, t.table(isEvent ? 'publish' : 'send'), { ...BASICS, ...given });
}

async function writeInTypeScript({ given, isEvent }: Case): Promise<string> {
  const { type, payload, metadata, max_payload_bytes: maxBytes, ...rest } = { ...BASICS, ...given } as SqlArguments;
  const options = Object.fromEntries(Object.entries(rest).map(([name, value]) => [optionOf(name), value]));
  if (metadata !== undefined) options.metadata = JSON.parse(metadata as string);
  const streams = ['s'.repeat(100)];
  const queue = t.host({ streams, maxPayloadBytes: maxBytes as number | undefined }).queue('autocommit');
  const value = JSON.parse(payload as string);
  return isEvent
    ? queue.publish(defineEvent(type as string), value, options)
    : queue.enqueue(defineMessage(type as string), value, options);
}

function subscribe() {
  const subscription = defineEvent('order.placed').subscription('mail');
  return t.host({ consumers: { default: {} }, handlers: [handler(subscription, () => {})] }).drain();
}

const TEXT_ARGUMENTS = [
  'entity_id',
  'user_id',
  'tenant_id',
  'correlation_id',
  'key',
  'ordering_key',
  'idempotency_key',
  'group_key',
];
const HUNDRED_YEARS = 36_525 * 86_400_000;
const metadataOf = (bytes: number) => JSON.stringify({ a: 'x'.repeat(bytes - '{"a":""}'.length) });

/** A refusal that SQL and TypeScript word alike, but for the name of the argument. */
function alike(given: SqlArguments, argument: string, reason: string): Refusal {
  return { given, inSql: new RegExp(`${argument} ${reason}`), inTypeScript: new RegExp(reason) };
}

const REFUSALS: Record<string, Refusal> = {
  'a null type': { given: { type: null }, inSql: /type must not be NULL/, inTypeScript: /must be text/ },
  'an empty type': alike({ type: '' }, 'type', 'must not be empty'),
  'a type that ends in a space': alike({ type: 'a ' }, 'type', 'must have no control characters and no space'),
  'a type with a line break': alike({ type: 'a\nb' }, 'type', 'must have no control characters'),
  'a long type': alike({ type: 'a'.repeat(201) }, 'type', 'is longer than the limit of 200'),
  'the type of a failure': { given: { type: 'a:failed' }, inSql: /must not end in ':failed'/, inTypeScript: /:failed/ },
  "an event's type": {
    given: { type: 'order.placed' },
    needsSubscription: true,
    inSql: /names an event or a subscription/,
  },
  "a subscription's type": {
    given: { type: 'order.placed/mail' },
    needsSubscription: true,
    inSql: /names an event or a subscription/,
  },
  'an event with a slash': {
    given: { type: 'a/b' },
    isEvent: true,
    inSql: /Cannot publish 'a\/b': type must not hold/,
    inTypeScript: /'\/'/,
  },

  'a null stream': { given: { stream: null }, inSql: /stream must not be NULL/, inTypeScript: /stream: must be text/ },
  'an empty stream': alike({ stream: '' }, 'stream', 'must not be empty'),
  'a stream that begins with a space': alike(
    { stream: ' a' },
    'stream',
    'must have no control characters and no space',
  ),
  'a long stream': alike({ stream: 's'.repeat(101) }, 'stream', 'is longer than the limit of 100'),

  'a null payload': { given: { payload: null }, inSql: /Cannot send 'invoice.send': payload must not be NULL/ },
  ...Object.fromEntries(
    ['{secret', '', '1, 2', '1, "b": 2'].map((payload) => [
      `the payload '${payload}'`,
      { given: { payload }, inSql: /: payload is not JSON\.$/ },
    ]),
  ),
  'a payload over the given limit': {
    given: { max_payload_bytes: 5 },
    inSql: /payload is larger than max_payload_bytes, which is 5/,
    inTypeScript: /payload is over maxPayloadBytes/,
  },
  'a payload over the default limit': {
    given: { payload: `"${'x'.repeat(2 ** 20)}"` },
    inSql: /payload is larger than max_payload_bytes, which is 1048576/,
    inTypeScript: /payload is over maxPayloadBytes/,
  },
  'a payload limit over 64 MiB': {
    given: { max_payload_bytes: 2 ** 26 + 1 },
    inSql: /max_payload_bytes must be from 1 to 67108864/,
    inTypeScript: /maxPayloadBytes/,
  },
  'metadata that is an array': {
    given: { metadata: '[{}]' },
    inSql: /metadata must be a JSON object/,
    inTypeScript: /metadata: must be an object/,
  },
  'large metadata': {
    given: { metadata: metadataOf(8193) },
    inSql: /metadata is larger than/,
    inTypeScript: /metadata is over its limit/,
  },

  'a null priority': { given: { priority: null }, inSql: /priority must not be NULL/, inTypeScript: /priority: must/ },
  'the lowest 32-bit priority': {
    given: { priority: -(2 ** 31) },
    inSql: /priority must be from -2147483647 to 2147483647/,
    inTypeScript: /priority: must/,
  },

  ...Object.fromEntries(
    TEXT_ARGUMENTS.flatMap((name) => [
      [`an empty ${name}`, alike({ [name]: '' }, `: ${name}`, 'must not be empty')],
      [`a long ${name}`, alike({ [name]: `${'k'.repeat(255)} ` }, `: ${name}`, 'is longer than the limit of 255')],
    ]),
  ),

  'a negative delay': {
    given: { delay: -1 },
    inSql: /must be from 0 to 100 years/,
    inTypeScript: /delay: must be from/,
  },
  'a delay over 100 years': {
    given: { delay: HUNDRED_YEARS + 1 },
    inSql: /must be from 0 to 100 years/,
    inTypeScript: /delay: must be from/,
  },
  'a delay and an instant': {
    given: { delay: 1, available_at: '2100-01-01T00:00:00Z' },
    inSql: /or available_at, not both/,
    inTypeScript: /give delay or availableAt, not both/,
  },

  'a key and an ordering key': {
    given: { key: 'k', ordering_key: 'o' },
    inSql: /give key or ordering_key, not both/,
    inTypeScript: /give key or orderingKey, not both/,
  },
  'a key and an idempotency key': {
    given: { key: 'k', idempotency_key: 'i' },
    inSql: /give key or idempotency_key, not both/,
    inTypeScript: /give key or idempotencyKey, not both/,
  },
  'an unknown on_conflict': {
    given: { key: 'k', on_conflict: 'merge' },
    inSql: /on_conflict must be 'ignore' or 'replace'/,
    inTypeScript: /onConflict: /,
  },
  'on_conflict without a key': alike({ on_conflict: 'replace' }, 'on_conflict', 'needs a key'),
  'a window without an idempotency key': {
    given: { idempotency_window: 1000 },
    inSql: /needs an idempotency_key/,
    inTypeScript: /needs an idempotencyKey/,
  },
  'a window of 0': {
    given: { idempotency_key: 'i', idempotency_window: 0 },
    inSql: /must be longer than 0/,
    inTypeScript: /must be longer than 0/,
  },
  'a window over 100 years': {
    given: { idempotency_key: 'i', idempotency_window: HUNDRED_YEARS + 1 },
    inSql: /at most 100 years/,
    inTypeScript: /idempotencyWindow: must be from/,
  },
};

const AT_THE_LIMIT: Record<string, Case> = {
  type: { given: { type: 'é'.repeat(200) } },
  stream: { given: { stream: 's'.repeat(100) } },
  payload: { given: { payload: '"abc"', max_payload_bytes: 5 } },
  priority: { given: { priority: -(2 ** 31) + 1 } },
  delay: { given: { delay: HUNDRED_YEARS } },
  idempotency_window: { given: { idempotency_key: 'i', idempotency_window: HUNDRED_YEARS } },
  ...Object.fromEntries(TEXT_ARGUMENTS.map((name) => [name, { given: { [name]: '語'.repeat(255) } }])),
};

describe('bad arguments get a clear error, and write nothing', () => {
  test.each(Object.entries(REFUSALS))('%s', async (_, refusal) => {
    if (refusal.needsSubscription) await subscribe();
    await expect(writeInSql(refusal)).rejects.toThrow(refusal.inSql);
    if (refusal.inTypeScript) await expect(writeInTypeScript(refusal)).rejects.toThrow(refusal.inTypeScript);
    const written = { bodies: await t.count('body'), idempotencyKeys: await t.count('idempotency_key') };
    expect(written).toEqual({ bodies: 0, idempotencyKeys: 0 });
  });
});

test.each(Object.entries(AT_THE_LIMIT))('%s is accepted at its limit', async (_, accepted) => {
  for (const write of [writeInSql, writeInTypeScript]) {
    expect(await t.get(await write(accepted))).toMatchObject({ state: 'New' });
  }
});

test('in TypeScript, a character beyond U+FFFF counts twice', async () => {
  await expect(writeInTypeScript({ given: { key: '😀'.repeat(128) } })).rejects.toThrow(
    'key: is longer than the limit of 255',
  );
});

testExceptOnBabelfish('its LEN counts code points')('in SQL, a character beyond U+FFFF counts twice', async () => {
  await expect(writeInSql({ given: { key: '😀'.repeat(128) } })).rejects.toThrow('key is longer than the limit of 255');
});
