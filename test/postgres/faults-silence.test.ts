import { defineMessage, handler } from 'typeorm-outbox';
import { gate, uniqueName, until, useHarness, type TestHost } from '../support/harness';
import { STATEMENT } from '../support/postgres-statements';
import { connectThroughProxy } from './fixtures/proxied';

const harness = useHarness();
const Work = defineMessage<null>('work', { retry: { maxAttempts: 1 } });

const enqueue = () => harness.host({ notifications: false }).queue('autocommit').enqueue(Work, null);
const reported = (worker: TestHost, operation: string) =>
  worker.events.filter((event) => event.type === 'error' && event.operation.startsWith(operation)).length;

describe('a query that never answers', () => {
  test('times out if it is a claim, and its messages keep their only attempt', async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const id = await enqueue();
    void proxy.dropAfter(STATEMENT.claim);
    const worker = await harness.worker([handler(Work, () => undefined)], { dataSource, queryTimeout: '3s' });

    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
    expect(worker.logs).toContainEqual(expect.stringMatching(/Could not claim messages: .*timeout/));
  });

  test('times out if it is an acknowledgement, and frees the slot', async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const ids = [await enqueue(), await enqueue()];
    void proxy.dropAfter(STATEMENT.acknowledge);
    const run = jest.fn();
    const consumers = { default: { maxConcurrentHandlers: 1 } };
    const worker = await harness.worker([handler(Work, run)], { dataSource, consumers, queryTimeout: '3s' });

    for (const id of ids) await harness.reaches(id, 'Succeeded');
    expect(run).toHaveBeenCalledTimes(2);
    expect(reported(worker, 'record the results')).toBeGreaterThan(0);
  });

  test('times out if it is a renewal, in time for another', async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const id = await enqueue();
    const finish = gate();
    const worker = await harness.worker([handler(Work, () => finish.opened)], { dataSource, lease: '9s' });
    await proxy.dropAfter(STATEMENT.renewLeases);
    const { leasesRenewedAt } = worker.status()!;

    await until(() => reported(worker, 'renew leases') > 0 && worker.status()!.leasesRenewedAt !== leasesRenewedAt);
    finish.open();
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  });

  test('times out if it is a BEGIN, and costs no attempt', async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const id = await enqueue();
    void proxy.dropAfter('START TRANSACTION');
    const work = handler(Work, () => undefined, { transactional: true });
    const worker = await harness.worker([work], { dataSource, queryTimeout: '3s' });

    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
    expect(worker.logs).toContainEqual(expect.stringContaining('BEGIN gave no answer in 3000 ms'));
  });

  test('fails start(), and so does not hold up stop()', async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness);
    const handlers = [handler(Work, () => undefined)];
    const worker = harness.host({ dataSource, handlers, consumers: { default: {} }, queryTimeout: 200 });
    proxy.blackhole();

    await expect(Promise.all([worker.start(), worker.stop()])).rejects.toThrow('gave no answer in 200 ms');
    await worker.stop();
    expect(worker.status()).toBeUndefined();
  });

  test("gives the application's pool its connection back if it is an announcement", async () => {
    const { proxy, dataSource } = await connectThroughProxy(harness, { poolSize: 1 });
    const dropped = proxy.dropAfter('NOTIFY');
    await harness.host({ dataSource }).queue('autocommit').enqueue(Work, null);
    await dropped;

    expect(await dataSource.query('SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });

  test('is cancelled on the server, so that statements do not pile up behind a lock and run late', async () => {
    const applicationName = uniqueName();
    const dataSource = await harness.connect({ applicationName });
    const worker = await harness.worker([handler(Work, () => undefined)], { dataSource, queryTimeout: '2s' });
    const migration = harness.dataSource.createQueryRunner();
    await migration.startTransaction();
    harness.onCleanup(() => migration.isReleased || migration.rollbackTransaction().then(() => migration.release()));
    await migration.query(`LOCK TABLE ${harness.table('pending')}`);
    const id = await harness.host({ notifications: false }).queue(migration).enqueue(Work, null);
    const waitingClaims = async () => {
      const sql = `SELECT 1 FROM pg_stat_activity
        WHERE application_name = $1 AND wait_event_type = 'Lock' AND strpos(query, $2) > 0`;
      return (await harness.dataSource.query(sql, [applicationName, STATEMENT.claim])).length;
    };

    await until(() => reported(worker, 'claim messages') > 0);
    await until(async () => (await waitingClaims()) === 0);
    await migration.commitTransaction();
    await migration.release();

    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  });
});
