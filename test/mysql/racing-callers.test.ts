// The launcher's MariaDB has innodb_snapshot_isolation on, which is the default from 11.6.2.
import type { EntityManager } from 'typeorm';
import { defineEvent, defineJob, defineMessage, defineSignal, defineWorkflow, job } from 'typeorm-outbox';
import { gate, until, useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';

const t = useHarness();
const Task = defineMessage<number>('task');
const Export = defineJob('export');
const LEVELS = ['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'] as const;
const KEYS = [
  ['key', 'key'],
  ['idempotencyKey', 'idempotency_key'],
] as const;

const beginSnapshot = (tx: EntityManager) => tx.query(`SELECT count(*) FROM ${t.table('schema_version')}`);

/** Runs `work` in several transactions at once, each of which has its snapshot before any of them goes on. */
async function race<T>(
  level: (typeof LEVELS)[number],
  count: number,
  work: (tx: EntityManager, n: number) => Promise<T>,
) {
  const allReady = gate();
  let ready = 0;
  const transact = (n: number) =>
    t.dataSource.transaction(level, async (tx) => {
      await beginSnapshot(tx);
      if (++ready === count) allReady.open();
      await allReady.opened;
      return work(tx, n);
    });
  const transactions = Array.from({ length: count }, (_, n) => transact(n));
  await Promise.allSettled(transactions);
  return Promise.all(transactions);
}

describe.each(LEVELS)('under %s', (level) => {
  test.each(KEYS)('four callers race for one %s, from JavaScript and from SQL', async (option, inSql) => {
    const web = t.host();
    for (let round = 0; round < 6; round++) {
      const [key, tenantId] = [`k${round}`, round % 2 ? 'acme' : undefined];
      const ids = await race(level, 4, (tx, n) =>
        n % 2
          ? web.queue(tx).enqueue(Task, n, { [option]: key, tenantId })
          : callSql(tx, t.table('send'), { type: 'task', payload: '1', [inSql]: key, tenant_id: tenantId ?? null }),
      );
      expect(new Set(ids).size).toBe(1);
    }
  });

  test('six callers take over one expired idempotency key', async () => {
    const web = t.host();
    const enqueue = (tx) => web.queue(tx).enqueue(Task, 1, { idempotencyKey: 'k' });
    const first = await enqueue('autocommit');
    // The callers queue behind this transaction, so they all meet the expired key in the same instant.
    const expiry = t.dataSource.createQueryRunner();
    t.onCleanup(() => expiry.release());
    await expiry.startTransaction('READ COMMITTED');
    await expiry.query(`UPDATE ${t.table('idempotency_key')} SET expires_at = '2000-01-01'`);
    const ids = race(level, 6, enqueue);
    const waiting = `SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()
      AND (state = 'User lock' OR info LIKE '%${t.schema}_idempotency_key%')`;
    await until(async () => (await t.dataSource.query(waiting)).length >= 6);
    await expiry.commitTransaction();

    expect(new Set([first, ...(await ids)]).size).toBe(2);
  });

  test.each(KEYS)("a tenant's %s holds up no other key", async (option) => {
    const web = t.host();
    const enqueueMany = (tx: EntityManager, name: string) =>
      web.queue(tx).enqueueMany(
        Task,
        Array.from({ length: 20 }, (_, n) => ({ payload: n, tenantId: 'acme', [option]: `${name} ${n}` })),
      );
    const impatient = await t.connect({ poolSize: 1 });
    await impatient.query('SET innodb_lock_wait_timeout = 1');
    const other = t.host({ dataSource: impatient });
    await t.dataSource.transaction(level, async (tx) => {
      await enqueueMany(tx, 'first');
      await impatient.transaction(level, async (second) => {
        for (let n = 0; n < 20; n++) await other.queue(second).enqueue(Task, n, { tenantId: 'acme', [option]: `${n}` });
      });
    });
    expect(await t.count(option === 'key' ? 'waiting_key' : 'idempotency_key')).toBe(40);
  });
});

describe('a caller whose snapshot is older than a row', () => {
  const afterSnapshot = (work: (tx: EntityManager) => Promise<void>) =>
    t.dataSource.transaction('REPEATABLE READ', (tx) => beginSnapshot(tx).then(() => work(tx)));

  test('replaces and cancels the message', async () => {
    const web = t.host();
    const replacing = { key: 'k', onConflict: 'replace' } as const;
    await afterSnapshot(async (tx) => {
      const id = await web.queue('autocommit').enqueue(Task, 1, replacing);
      expect(await web.queue(tx).enqueue(Task, 2, replacing)).toBe(id);
      expect(await web.queue(tx).cancel(id)).toBe('cancelled');
      const ordered = await web.queue('autocommit').enqueue(Task, 1, { orderingKey: 'k' });
      expect(await web.queue(tx).cancel(ordered)).toBe('cancelled');
    });
  });

  test('gets the id of the event that holds the idempotency key, and signals the workflow', async () => {
    const web = t.host();
    const [Paid, Approval, Approved] = [defineEvent('paid'), defineWorkflow('approval'), defineSignal('approved')];
    await afterSnapshot(async (tx) => {
      const publish = (scope) => web.queue(scope).publish(Paid, undefined, { idempotencyKey: 'k' });
      expect(await publish('autocommit')).toBe(await publish(tx));
      expect(await web.jobs(tx).signal(await web.jobs('autocommit').schedule(Approval), Approved)).toBe(1);
    });
  });

  test('changes and removes the schedule', async () => {
    const web = t.host();
    const upsert = (scope, cron: string) => web.jobs(scope).upsertRecurring(Export, { id: 'nightly', cron });
    await afterSnapshot(async (tx) => {
      await upsert('autocommit', '0 1 * * *');
      await upsert(tx, '0 2 * * *');
      expect(await web.jobs(tx).removeRecurring('nightly')).toBe(true);
    });
  });

  test('asks a running job to stop even if it holds the whole pool', async () => {
    const dataSource = await t.connect({ poolSize: 1 });
    const [started, finish] = [gate(), gate()];
    t.onCleanup(finish.open);
    const id = await t.host().jobs('autocommit').schedule(Export);
    await dataSource.transaction('REPEATABLE READ', async (tx) => {
      await beginSnapshot(tx);
      await t.worker([job(Export, () => (started.open(), finish.opened))]);
      await started.opened;
      expect(await t.host({ dataSource }).queue(tx).cancel(id)).toBe('requested');
      finish.open();
      await until(async () => (await t.count('outcome')) === 1, 'the job to end while the transaction is open');
    });
  });

  test("keeps the server's snapshot isolation for its own statements, also after a trigger's send", async () => {
    const [setting] = await t.dataSource.query(`SHOW VARIABLES LIKE 'innodb_snapshot_isolation'`);
    const orders = t.table('orders');
    await t.dataSource.query(`CREATE TABLE ${orders} (id int PRIMARY KEY, total int)`);
    await t.dataSource.query(`CREATE TRIGGER ${t.table('on_order')} AFTER INSERT ON ${orders} FOR EACH ROW
      CALL ${t.table('send')}('task', '1', '{"key": "k"}', @id)`);
    const web = t.host();
    const ending = await afterSnapshot(async (tx) => {
      await t.dataSource.query(`INSERT INTO ${orders} VALUES (1, 0)`);
      await tx.query(`INSERT INTO ${orders} VALUES (2, 0)`);
      await web.queue(tx).enqueue(Task, 1, { key: 'k' });
      await tx.query(`UPDATE ${orders} SET total = 1 WHERE id = 1`);
    }).catch(({ errno, query }) => ({ errno, query }));

    const refusal = { errno: 1020, query: expect.stringMatching(/^UPDATE/) };
    expect(ending).toEqual(setting?.Value === 'ON' ? refusal : undefined);
    expect(await t.count('pending')).toBe(1);
  });
});

test('transactional handlers commit at their first attempt, while their leases are renewed', async () => {
  let runs = 0;
  const renewedAt = () => worker.status()!.leasesRenewedAt?.valueOf();
  const run = job(
    Export,
    async (_, { manager }) => {
      runs++;
      await beginSnapshot(manager);
      const before = renewedAt();
      await until(() => renewedAt() !== before);
    },
    { transactional: true },
  );
  const worker = await t.worker([run], { lease: '3s' });
  await t.reaches(await worker.jobs('autocommit').schedule(Export), 'Succeeded');
  expect({ runs, logs: worker.logs }).toEqual({ runs: 1, logs: [] });
});
