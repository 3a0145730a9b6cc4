import { defineEvent, defineMessage, handler, ValidationError, type Message } from 'typeorm-outbox';
import type { Overrides } from '../support/database';
import { gate, useHarness } from '../support/harness';

const t = useHarness();
const Note = defineMessage<unknown>('notiz.größe');
const Seen = defineEvent<unknown>('gesehen.😀');
const PAYLOAD = { z: `😀 é \\ ' " ? :name \0 \ud800`, a: [1e21, 0.1, 2 ** 53 - 1], long: 'ü\\'.repeat(2000) };
const KEYS = ['k', 'K', 'k ', 'é', 'e', 'e\u0301', '😀', '😁', 'a\\', "'", '?', '€'.repeat(255)];
/** In New York, the second 01:30 of that night. */
const AT = new Date(1825569000123);

const SETTINGS: Record<string, [Overrides, string?]> = {
  utf8mb3: [{ charset: 'UTF8_GENERAL_CI' }],
  latin1: [{ charset: 'LATIN1_SWEDISH_CI' }],
  'a character set with backslashes in its characters': [{ charset: 'GBK_CHINESE_CI' }],
  'time zones that disagree': [{ timezone: '-08:00', dateStrings: true }, `time_zone = '+05:45'`],
  'no sql_mode': [{}, `sql_mode = ''`],
  'an unusual sql_mode': [
    {},
    `sql_mode = 'ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES,HIGH_NOT_PRECEDENCE,ONLY_FULL_GROUP_BY'`,
  ],
  'no big numbers': [{ supportBigNumbers: false, bigNumberStrings: false, flags: ['-FOUND_ROWS'] }],
  'autocommit off, and steps between ids': [{}, 'autocommit = 0, auto_increment_increment = 7'],
  SERIALIZABLE: [{}, 'SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE'],
  "the driver's own options": [
    {
      extra: {
        namedPlaceholders: true,
        decimalNumbers: true,
        typeCast: (field, next) => (field.type === 'BLOB' ? (next(), 'mangled') : next()),
        queryFormat: (sql: string) => sql.replaceAll('?', '!'),
      },
    },
  ],
};

describe.each(Object.keys(SETTINGS))('with %s', (name) => {
  async function connect() {
    const [options, setting] = SETTINGS[name]!;
    const dataSource = await t.connect({ ...options, poolSize: 1 });
    if (setting) await dataSource.query(`SET ${setting}`);
    return dataSource;
  }

  test('what is enqueued comes back as it was, here and on other connections', async () => {
    const dataSource = await connect();
    const [got, delivered] = [gate<Message>(), gate<Message>()];
    const handlers = [
      handler(Note, got.open, { transactional: true }),
      handler(Seen.subscription('ü'), delivered.open),
    ];
    const web = t.host({ dataSource, handlers, consumers: { default: {} } });
    await web.drain();
    const labels = { entityId: KEYS.at(-1), tenantId: 'Ünï 😀 ', metadata: { é: '\\' } };
    const [id, later] = await dataSource.transaction(async (tx) => [
      await web.queue(tx).enqueue(Note, PAYLOAD, labels),
      await web.queue(tx).enqueue(Note, 1, { availableAt: AT }),
      await web.queue(tx).publish(Seen, PAYLOAD, { ...labels, orderingKey: '😀' }),
    ]);
    await web.drain();

    for (const message of [await got.opened, await delivered.opened, await web.admin.get(id!), await t.get(id!)]) {
      expect(message).toMatchObject(labels);
      expect(JSON.stringify(message!.payload)).toBe(JSON.stringify(PAYLOAD));
    }
    expect(await web.admin.get(later!)).toMatchObject({ availableAt: AT, type: Note.name, state: 'New' });
    expect(Math.abs(+(await t.get(id!))!.createdAt - Date.now())).toBeLessThan(600_000);
    expect(await web.admin.count({ tenantId: labels.tenantId })).toBe(3);
    expect(await web.admin.count({ tenantId: 'ünï 😀 ' })).toBe(0);
    expect(await web.admin.overview()).toMatchObject({ streams: [{ stream: 'default' }] });
    expect(await web.admin.pause('ß')).toBe(true);
    expect(await web.admin.pause('ß')).toBe(false);
    expect(await web.admin.pause('ss')).toBe(true);
  });

  test.each(['key', 'idempotencyKey'])('each %s is compared exactly', async (option) => {
    const enqueueAll = (host) =>
      host.queue('autocommit').enqueueMany(
        Note,
        KEYS.map((key) => ({ payload: 1, [option]: key })),
      );
    const ids = await enqueueAll(t.host({ dataSource: await connect() }));
    expect(new Set(ids).size).toBe(KEYS.length);
    expect(await enqueueAll(t.host())).toEqual(ids);
  });
});

test('a payload that max_allowed_packet has no room for is refused by name, and the transaction goes on', async () => {
  const [{ most }] = await t.dataSource.query('SELECT @@max_allowed_packet AS most');
  const web = t.host({ maxPayloadBytes: 64 * 2 ** 20 });
  await t.dataSource.transaction(async (tx) => {
    const refusal = await web
      .queue(tx)
      .enqueue(Note, 'é'.repeat(most * 0.4))
      .catch((error) => error);
    expect(refusal).toBeInstanceOf(ValidationError);
    expect(refusal.message).toContain(`max_allowed_packet is ${most}`);
    await web.queue(tx).enqueue(Note, 1);
  });
  expect(await t.count('body')).toBe(1);
}, 60_000);

test('a batch that is larger than a packet of MariaDB is split', async () => {
  const items = Array.from({ length: 20 }, () => ({ payload: 'é'.repeat(450_000) }));
  const ids = await t.host().queue('autocommit').enqueueMany(Note, items);
  expect((await t.get(ids.at(-1)!))!.payload).toBe(items[0]!.payload);
}, 60_000);
