// A transaction at the database's default level has read something. What others commit after that is still in its reach.
import type { EntityManager } from 'typeorm';
import { defineJob, defineSignal, defineWorkflow, job } from 'typeorm-outbox';
import { aborted, gate, useHarness } from '../support/harness';

const harness = useHarness();
const Approval = defineWorkflow('approval');
const Approved = defineSignal('approved');
const Export = defineJob('export');
const jobs = () => harness.host().jobs('autocommit');

function afterReading<T>(work: (tx: EntityManager) => Promise<T>): Promise<T> {
  return harness.dataSource.transaction(async (tx) => {
    await tx.query(`SELECT count(*) AS n FROM ${harness.table('body')}`);
    return work(tx);
  });
}

test('a signal reaches a newer workflow, and one that the transaction has scheduled itself', async () => {
  await afterReading(async (tx) => {
    const id = await jobs().schedule(Approval, undefined, { entityId: 7 });
    const own = harness.host().jobs(tx);
    await own.schedule(Approval, undefined, { entityId: 7 });
    expect(await own.signal({ workflow: Approval, entityId: 7 }, Approved)).toBe(2);
    expect(await own.signal(id, Approved)).toBe(1);
  });
});

test('cancelAll reaches newer messages, due or delayed, once', async () => {
  await afterReading(async (tx) => {
    await jobs().schedule(Approval, undefined, { entityId: 7 });
    await jobs().schedule(Approval, undefined, { entityId: 7, delay: '1h' });
    const queue = harness.host().queue(tx);
    expect(await queue.cancelAll({ entityId: 7 })).toEqual({ cancelled: 2, requested: 0 });
    expect(await queue.cancelAll({ entityId: 7 })).toEqual({ cancelled: 0, requested: 0 });
  });
  expect(await harness.count('message', `state = 'Cancelled'`)).toBe(2);
});

test('a cancel reaches a newer job that is already running', async () => {
  const started = gate();
  await harness.worker([job(Export, (_, { signal }) => (started.open(), aborted(signal)))]);
  const id = await afterReading(async (tx) => {
    const id = await jobs().schedule(Export);
    await started.opened;
    expect(await harness.host().jobs(tx).cancel(id)).toBe('requested');
    return id;
  });
  await harness.reaches(id, 'Cancelled');
});

test('a newer schedule can be enabled and run', async () => {
  await afterReading(async (tx) => {
    await jobs().upsertRecurring(Export, { id: 'nightly', cron: '0 2 * * *' });
    const own = harness.host().jobs(tx);
    expect(await own.runRecurringNow('nightly')).toEqual(expect.any(String));
    expect(await own.enableRecurring('nightly')).toBe(true);
  });
});
