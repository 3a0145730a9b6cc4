import { randomUUID } from 'node:crypto';
import { v7 } from 'uuid';
import { adminStoreOn, type AdminStore } from '../../lib/admin/store';
import { advanceSchedules, dueSchedules } from '../../lib/jobs/due-schedules';
import type { DueSchedulesQuery, ScheduleAdvance } from '../../lib/jobs/schedule-store';
import { SqlSchedules } from '../../lib/jobs/sql-schedules';
import { MessagePurge } from '../../lib/storage/purge';
import { dialectOf } from '../../lib/messaging/dialects';
import type { WorkerIdentity } from '../../lib/storage/dialect';
import type { ClaimRef, ClaimRequest, NewMessage, Settlement } from '../../lib/storage/records';
import type { Store } from '../../lib/storage/store';
import type { WorkerStore } from '../../lib/storage/worker-store';
import { transactionOn } from '../../lib/typeorm/open-transaction';
import { dialect } from './database';
import { until, useHarness } from './harness';

export const HOUR = 3_600_000;
export const ERROR = { name: 'TypeError', message: 'It broke', stack: 'at somewhere' };

export function newMessage(fields: Partial<NewMessage> = {}): NewMessage {
  return {
    ...{ id: v7(), type: 'a', stream: 's', priority: 0, retry: null, delay: 0, availableAt: null },
    ...{ payload: '1', metadata: null, extras: null, key: null, replace: false, orderingKey: null },
    ...{ entityId: null, userId: null, tenantId: null, correlationId: null },
    ...fields,
  };
}

export function settlement({ id, token }: ClaimRef, fields: Partial<Settlement> = {}): Settlement {
  const nothingElse = { refund: false, delay: null, error: null, blocksKey: false, followUp: null };
  return { id, token, state: 'Succeeded', ...nothingElse, ...fields };
}

export const idsOf = (rows: readonly { id: string }[]) => rows.map(({ id }) => id);

/** The harness, with the dialect's Store in place of the public API. */
export function useStore() {
  const harness = useHarness();
  const kit = {
    harness,
    store: undefined as unknown as Store,
    admin: undefined as unknown as AdminStore,
    schedules: undefined as unknown as SqlSchedules,
    /** Purges on the connections of `worker`, and keeps its cursors through a test. */
    purge: undefined as unknown as MessagePurge['nextBatch'],
    /** Has the instance id 'one' and a lease that outlasts any test. */
    worker: undefined as unknown as WorkerStore,

    async open(identity: Partial<WorkerIdentity> = {}): Promise<WorkerStore> {
      const worker = await kit.store.openWorker({
        instanceId: 'one',
        bootId: randomUUID(),
        lease: HOUR,
        queryTimeout: 30_000,
        pollInterval: 1000,
        ...identity,
      });
      harness.onCleanup(() => worker.connections.close());
      return worker;
    },

    /** Commits messages, and resolves with their ids. */
    add: (...messages: Partial<NewMessage>[]) => kit.store.enqueue('autocommit', messages.map(newMessage)),

    /** Claims the types 'a' and 'b' of the stream 's'. Each message carries the token. */
    async claim(request: Partial<ClaimRequest> = {}, worker?: WorkerStore) {
      const { limit = 100, token = randomUUID() } = request;
      const types = ['a', 'b'].map((name) => ({ name, limit }));
      const defaults = { stream: 's', types, limit, charged: limit, token, inlineLength: 10_000 };
      const result = await (worker ?? kit.worker).claim({ ...defaults, ...request });
      return { ...result, messages: result.messages.map((message) => ({ ...message, token })) };
    },

    take: async (request: Partial<ClaimRequest> = {}, worker?: WorkerStore) =>
      (await kit.claim(request, worker)).messages,

    /** Commits a message and claims it. */
    async running(message: Partial<NewMessage> = {}) {
      await kit.add(message);
      return (await kit.take({ limit: 1 }))[0]!;
    },

    /** Claims what is due for the instance 'gone', and waits for those leases to run out. */
    async expired(request: Partial<ClaimRequest> = {}) {
      const claims = await kit.take(request, await kit.open({ instanceId: 'gone', lease: 1 }));
      await until(async () => (await harness.count('message', `owner = 'gone'`)) === 0);
      return claims;
    },

    /** An open transaction, rolled back after the test if it is still open. */
    async begin() {
      const runner = harness.dataSource.createQueryRunner();
      await runner.startTransaction();
      harness.onCleanup(async () => {
        if (runner.isTransactionActive && !runner.isReleased) await runner.rollbackTransaction();
        await runner.release();
      });
      return {
        ...transactionOn(runner),
        runner,
        commit: () => runner.commitTransaction(),
        rollback: () => runner.rollbackTransaction(),
      };
    },

    dueSchedules: (query: DueSchedulesQuery) => dueSchedules(kit.worker.connections.in('autocommit'), query),
    advanceSchedules: (advances: ScheduleAdvance[]) =>
      kit.worker.connections.transaction((connection) => advanceSchedules(connection, advances)),

    errors: (id: string) => kit.admin.reads.errors(id),
    row: (id: string) => kit.admin.reads.message(id, true),
  };
  beforeEach(async () => {
    kit.store = dialectOf(dialect).createStore(harness.dataSource, harness.schema);
    kit.admin = adminStoreOn(kit.store.connections);
    kit.schedules = new SqlSchedules(kit.store.connections);
    kit.worker = await kit.open();
    // It is made at its first use, since a test may first replace the worker.
    let purge: MessagePurge | undefined;
    kit.purge = (...given) => (purge ??= new MessagePurge(kit.worker.connections)).nextBatch(...given);
  });
  return kit;
}
