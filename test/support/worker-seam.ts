// Lets a test watch, delay or fail what workers do, by the name of the operation.
import type { Messaging } from 'typeorm-outbox';
import { outboxes } from '../../lib/messaging/messaging';
import type { ApplicationPool } from '../../lib/storage/application-pool';
import type { WorkerDialect } from '../../lib/storage/dialect';
import type { HandlerTransaction } from '../../lib/storage/transaction';
import type { WorkerStore } from '../../lib/storage/worker-store';
import type { MaintenanceTask } from '../../lib/worker/maintenance-task';
import type { RunWriter } from '../../lib/worker/run-writer';
import { startingWorkers, type WorkerParts } from '../../lib/worker/test-seam';

interface Operations {
  claim: WorkerStore['claim'];
  walkGroups: WorkerDialect['walkGroups'];
  /** A transaction on the worker's own connections. */
  transaction: WorkerDialect['transaction'];
  /** What a run stores before it is settled, such as progress or a step. */
  runWrite: RunWriter['write'];
  /** The commit of a handler's or a step's transaction. */
  commit: HandlerTransaction['commit'];
  /** One run of a maintenance task. */
  task: (task: MaintenanceTask) => ReturnType<MaintenanceTask['run']>;
}

type Around<Name extends keyof Operations> = (
  proceed: () => ReturnType<Operations[Name]>,
  ...given: Parameters<Operations[Name]>
) => ReturnType<Operations[Name]>;

const subscriptions: { unsubscribe(): void }[] = [];
afterEach(() => subscriptions.splice(0).forEach((subscription) => subscription.unsubscribe()));

/** Calls `listener` with the parts of each worker that starts later in this test: of any host, or of the given one. */
export function onWorkerStart(listener: (parts: WorkerParts) => void, host?: Messaging): void {
  const isMeant = ({ store }: WorkerParts) => !host || store === outboxes.get(host)!.store;
  subscriptions.push(startingWorkers.subscribe((parts) => isMeant(parts) && listener(parts)));
}

/** Puts `around` about an operation of the workers that start later in this test. */
export function intercept<Name extends keyof Operations>(name: Name, around: Around<Name>, host?: Messaging): void {
  const wrap = (target: object, method: string, subject?: unknown) => {
    const original = Reflect.get(target, method).bind(target);
    const wrapped = (...given: unknown[]) =>
      Reflect.apply(around, undefined, [() => original(...given), ...(subject ? [subject] : given)]);
    Reflect.set(target, method, wrapped);
  };
  onWorkerStart(({ store, workerStore, runWriter, tasks }) => {
    if (name === 'claim') wrap(workerStore, 'claim');
    else if (name === 'runWrite') wrap(runWriter, 'write');
    else if (name === 'task') for (const task of tasks) wrap(task, 'run', task);
    else if (name !== 'commit') wrap(workerStore.connections, name);
    else {
      // Hosts may share their pool, so this host gets a copy.
      const { pool } = store;
      const begin: ApplicationPool['begin'] = async (options) => {
        const transaction = await pool.begin(options);
        wrap(transaction, 'commit');
        return transaction;
      };
      Object.assign(store, { pool: Object.assign(Object.create(pool), { begin }) });
    }
  }, host);
}

export type AroundWrite = <T>(write: () => Promise<T>, kind: 'claim' | 'transaction') => Promise<T>;

/** Puts `around` about each claim of the host's workers, and each transaction on their own connections. */
export function interceptWrites(host: Messaging, around: AroundWrite): void {
  intercept('claim', (claim) => around(claim, 'claim'), host);
  intercept('transaction', (transaction) => around(transaction, 'transaction'), host);
}

/** Counts the finished runs of each maintenance task of the workers that start later in this test. */
export function countTaskRuns(): Map<MaintenanceTask, number> {
  const runs = new Map<MaintenanceTask, number>();
  onWorkerStart(({ tasks }) => tasks.forEach((task) => runs.set(task, 0)));
  intercept('task', (proceed, task) => proceed().finally(() => runs.set(task, runs.get(task)! + 1)));
  return runs;
}
