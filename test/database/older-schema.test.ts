// Code runs on its own schema version. Every way in refuses an older one with the same error, which gives the upgrade step.
import { randomUUID } from 'node:crypto';
import { defineEvent, defineJob, defineMessage, defineSignal, handler, SchemaError } from 'typeorm-outbox';
import type { Messaging } from 'typeorm-outbox';
import { command } from '../support/cli';
import { dialect, nameIn } from '../support/database';
import { useHarness } from '../support/harness';
import { installVersion, OLDER_VERSIONS } from '../support/release-hosts';

const t = useHarness();
const Task = defineMessage<number>('task');
const Placed = defineEvent<number>('placed');
const Report = defineJob('report');
const Go = defineSignal('go');
const id = randomUUID();
const asWorker = { consumers: { default: {} }, handlers: [handler(Task, () => {})] };

const problemOf = (schema: string) => `The schema '${schema}' does not hold the tables of typeorm-outbox at version 3.`;
const refusalOf = (schema: string) =>
  `${problemOf(schema)} Run messaging.migrate(), or add messagingMigration({ to: 3 }) to your TypeORM migrations.`;

type Scope = Parameters<Messaging['queue']>[0];

const WRITES: Record<string, (host: Messaging, scope: Scope) => Promise<unknown>> = {
  enqueue: (host, scope) => host.queue(scope).enqueue(Task, 1),
  enqueueMany: (host, scope) => host.queue(scope).enqueueMany(Task, [{ payload: 1 }, { payload: 2 }]),
  'enqueue with a key': (host, scope) => host.queue(scope).enqueue(Task, 1, { key: 'k' }),
  'enqueue with an orderingKey': (host, scope) => host.queue(scope).enqueue(Task, 1, { orderingKey: 'k' }),
  'enqueue with an idempotencyKey': (host, scope) => host.queue(scope).enqueue(Task, 1, { idempotencyKey: 'k' }),
  publish: (host, scope) => host.queue(scope).publish(Placed, 1),
  cancel: (host, scope) => host.queue(scope).cancel(id),
  cancelAll: (host, scope) => host.queue(scope).cancelAll({ entityId: 7 }),
  schedule: (host, scope) => host.jobs(scope).schedule(Report),
  upsertRecurring: (host, scope) => host.jobs(scope).upsertRecurring(Report, { cron: '0 0 1 1 *' }),
  signal: (host, scope) => host.jobs(scope).signal(id, Go),
};

const OPERATIONS: Record<string, (host: Messaging) => Promise<unknown>> = {
  get: ({ admin }) => admin.get(id),
  list: ({ admin }) => admin.list(),
  count: ({ admin }) => admin.count({ state: 'New' }),
  overview: ({ admin }) => admin.overview(),
  failures: ({ admin }) => admin.failures(),
  instances: ({ admin }) => admin.instances(),
  pause: ({ admin }) => admin.pause('default'),
  retry: ({ admin }) => admin.retry({ state: 'Failed' }),
  cancel: ({ admin }) => admin.cancel(id),
  delete: ({ admin }) => admin.delete({ state: 'Succeeded' }),
  erase: ({ admin }) => admin.erase({ userId: 7 }),
  'schedules.list': ({ admin }) => admin.schedules.list(),
  'subscriptions.list': ({ admin }) => admin.subscriptions.list(),
  'throttles.list': ({ admin }) => admin.throttles.list(),
  resultOf: (host) => host.resultOf(Report, id),
};

const COMMANDS = ['status', 'list', 'failures', 'schedules', 'subscriptions', 'throttles', 'pause default --force'];

/** The message of the SchemaError that a call rejects with. Any other end is given as it is, for the comparison to show. */
const schemaErrorOf = (call: Promise<unknown>) =>
  call.then(
    (value) => ({ resolved: value }),
    (error) => (error instanceof SchemaError ? error.message : { rejected: String(error) }),
  );

describe.each([0, ...OLDER_VERSIONS])('on schema version %i', (version) => {
  let schema: string;
  beforeAll(async () => void (schema = await installVersion(t.dataSource, version)));

  afterEach(async () => {
    if (version === 0) return;
    for (const table of ['body', 'pending', 'outcome', 'schedule', 'paused_stream', 'instance']) {
      const rows = await t.dataSource.query(`SELECT * FROM ${nameIn(schema, table)}`);
      expect({ table, rows }).toEqual({ table, rows: [] });
    }
  });

  /** Each call is the first use of a host of its own. */
  async function expectRefusals<Call>(
    calls: Record<string, Call>,
    make: (call: Call, host: Messaging) => Promise<unknown>,
  ) {
    const ends: Record<string, unknown> = {};
    for (const [name, call] of Object.entries(calls)) ends[name] = await schemaErrorOf(make(call, t.host({ schema })));
    expect(ends).toEqual(Object.fromEntries(Object.keys(calls).map((name) => [name, refusalOf(schema)])));
  }

  test('start() and drain() refuse, in a web host and in a worker', async () => {
    expect(await schemaErrorOf(t.host({ schema }).start())).toBe(refusalOf(schema));
    expect(await schemaErrorOf(t.host({ schema, ...asWorker }).start())).toBe(refusalOf(schema));
    expect(await schemaErrorOf(t.host({ schema, ...asWorker }).drain())).toBe(refusalOf(schema));
  });

  test("the first write with 'autocommit' refuses", () =>
    expectRefusals(WRITES, (write, host) => write(host, 'autocommit')));

  test("the first write in a caller's transaction refuses, and needs no second connection", async () => {
    const dataSource = await t.connect({ poolSize: 1 });
    await expectRefusals(WRITES, (write) => dataSource.transaction((tx) => write(t.host({ schema, dataSource }), tx)));
  });

  test('a caller that catches the refusal and commits has written no message, and is refused again', async () => {
    const host = t.host({ schema });
    for (const round of [1, 2]) {
      const end = await t.dataSource.transaction((tx) => schemaErrorOf(host.queue(tx).enqueue(Task, round)));
      expect(end).toBe(refusalOf(schema));
    }
  });

  test('admin refuses', () => expectRefusals(OPERATIONS, (operate, host) => operate(host)));

  test('health() reports the refusal as a problem', async () => {
    expect(await t.host({ schema }).health()).toMatchObject({
      healthy: false,
      problems: [{ check: 'database', message: refusalOf(schema) }],
    });
  });

  test.each(COMMANDS)('the command %s fails, and names the command that migrates', async (line) => {
    const err = expect.stringContaining(`${problemOf(schema)} Run 'typeorm-outbox migrate'`);
    expect(await command(schema, ...line.split(' '))).toEqual({ code: 1, out: '', err });
  });

  test('the command health fails, and prints the refusal', async () => {
    expect(await command(schema, 'health')).toMatchObject({ code: 1, out: expect.stringContaining(problemOf(schema)) });
  });

  test('the hosts that were refused work once another has migrated', async () => {
    const own = await installVersion(t.dataSource, version);
    const [web, worker] = [t.host({ schema: own }), t.host({ schema: own, ...asWorker })];
    await expect(web.queue('autocommit').enqueue(Task, 1)).rejects.toThrow(SchemaError);
    await expect(web.admin.list()).rejects.toThrow(SchemaError);
    await expect(worker.start()).rejects.toThrow(SchemaError);

    expect(await command(own, 'migrate')).toMatchObject({ code: 0 });

    await worker.start();
    const sent = await t.dataSource.transaction((tx) => web.queue(tx).enqueue(Task, 2));
    expect(await web.admin.waitFor(sent)).toBe('Succeeded');
    expect((await web.admin.list()).messages).toHaveLength(1);
    expect(await web.health()).toMatchObject({ healthy: true });
  });
});

test('a newer schema is accepted by the first write, admin, health() and the command line', async () => {
  const schema = await installVersion(t.dataSource, 3);
  const versions = nameIn(schema, 'schema_version');
  const steps =
    dialect === 'mssql'
      ? [`DROP VIEW ${versions}`, `CREATE VIEW ${versions} AS SELECT 4 AS version`]
      : [`INSERT INTO ${versions} (version) VALUES (4)`];
  for (const step of steps) await t.dataSource.query(step);

  await t.host({ schema }).queue('autocommit').enqueue(Task, 1);
  await t.dataSource.transaction((tx) => t.host({ schema }).queue(tx).enqueue(Task, 2));
  await t.host({ schema, ...asWorker }).drain();

  expect(await t.host({ schema }).admin.count({ state: 'Succeeded' })).toBe(2);
  expect(await t.host({ schema }).health()).toMatchObject({ healthy: true });
  expect(await command(schema, 'status')).toMatchObject({ code: 0 });
});
