import { defineJob, defineMessage, handler, job, NonRetryableError } from 'typeorm-outbox';
import { aborted, gate, uniqueName, until, useHarness } from '../support/harness';
import { startPgBouncer } from './fixtures/pgbouncer';

const SERVER_CONNECTIONS = 4;
const harness = useHarness();
let bouncer: Awaited<ReturnType<typeof startPgBouncer>>;

beforeAll(async () => void (bouncer = await startPgBouncer(SERVER_CONNECTIONS)), 600_000);
afterAll(() => bouncer?.stop());

const connect = () => harness.connect({ url: bouncer.url, poolSize: 3 });

describe('through PgBouncer in transaction mode', () => {
  test('several hosts migrate an empty schema at once', async () => {
    const schema = uniqueName();
    const hosts = await Promise.all(
      [1, 2, 3, 4, 5].map(async () => harness.host({ schema, dataSource: await connect() })),
    );

    await Promise.all(hosts.map((host) => host.migrate()));

    await hosts[0]!.start();
    expect(await harness.dataSource.query(`SELECT 1 FROM ${schema}.schema_version WHERE version = 1`)).toHaveLength(1);
  });

  test('every kind of work is done, and nothing is left set on the shared connections', async () => {
    const Ordered = defineMessage<number>('ordered');
    const Doomed = defineMessage<null>('doomed');
    const Next = defineJob('next');
    const First = defineJob('first', { continueWith: Next });
    const Tick = defineJob('tick');
    const order: number[] = [];
    const seen = new Set<string>();
    const handlers = [
      handler(Ordered, ({ payload }) => order.push(payload), { transactional: true }),
      handler(Doomed, () => Promise.reject(new NonRetryableError('no'))),
      handler(Doomed.failed, () => seen.add('failure')),
      job(First, () => undefined),
      job(Next, () => seen.add('continuation')),
      job(Tick, () => seen.add('occurrence'), { recurring: [{ cron: '* * * * * *' }] }),
    ];
    const workers = [
      await harness.worker(handlers, { dataSource: await connect(), pollInterval: '1s' }),
      await harness.worker(handlers, { dataSource: await connect(), pollInterval: '1s' }),
    ];
    const dataSource = await connect();
    const web = harness.host({ dataSource });
    const numbers = Array.from({ length: 30 }, (_, number) => number);

    const keyed = await dataSource.transaction(async (tx) => {
      const items = numbers.map((payload) => ({ payload, orderingKey: 'one' }));
      await web.queue(tx).enqueueMany(Ordered, items);
      await web.jobs(tx).schedule(First);
      return Promise.all([1, 2].map(() => web.queue(tx).enqueue(Doomed, null, { key: 'same' })));
    });
    await until(() => order.length === numbers.length && seen.size === 3);
    await Promise.all(workers.map((worker) => worker.stop()));

    expect(order).toEqual(numbers);
    expect(keyed[1]).toBe(keyed[0]);
    expect(await web.admin.get(keyed[0]!)).toMatchObject({ state: 'Failed' });
    expect(workers.flatMap(({ events }) => events.filter(({ type }) => type === 'error'))).toEqual([]);
    const leftovers = `SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'
      UNION ALL SELECT name FROM pg_prepared_statements
      UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`;
    for (let turn = 0; turn < SERVER_CONNECTIONS; turn++) expect(await dataSource.query(leftovers)).toEqual([]);
  });

  test('leases are renewed, and so a cancel reaches a running handler with no notification', async () => {
    const Long = defineMessage<null>('long');
    const running = gate();
    const long = handler(Long, (_, { signal }) => (running.open(), aborted(signal)));
    await harness.worker([long], { dataSource: await connect(), lease: '3s' });
    const queue = harness.host({ dataSource: await connect(), notifications: false }).queue('autocommit');
    const id = await queue.enqueue(Long, null);
    await running.opened;

    expect(await queue.cancel(id)).toBe('requested');
    await harness.reaches(id, 'Cancelled');
  });
});
