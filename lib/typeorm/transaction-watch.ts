import { AsyncLocalStorage } from 'node:async_hooks';
import type { DataSource, EntityManager, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { Mutex } from '../support/mutex';
import { adapterOf } from './data-source';

/** A transaction, or a savepoint inside `parent`. */
export interface Frame {
  /** Set as soon as a ROLLBACK or the final COMMIT is on its way. */
  ended: boolean;
  readonly parent?: Frame;
}

/** What is known of the transaction on one runner. */
class TransactionState {
  /** False if the transaction began before we subscribed, so that its rollback may have gone unseen. */
  isWatched = false;
  /** Our writes run one at a time, in the order of the calls. */
  readonly writes = new Mutex();
  afterCommit: (() => void)[] = [];
  followsSavepoints = false;
  private readonly frames: Frame[] = [];

  constructor(private readonly runner: QueryRunner) {}

  /** The innermost frame, or undefined outside a transaction. */
  frame(depth = transactionDepth(this.runner)): Frame | undefined {
    this.frames.splice(depth);
    while (this.frames.length < depth) this.frames.push({ ended: false, parent: this.frames.at(-1) });
    return this.frames.at(-1);
  }

  end(): void {
    const frame = this.frame();
    if (frame) frame.ended = true;
  }
}

/** 1 in a transaction, and 1 more for each savepoint. */
export function transactionDepth(runner: QueryRunner): number {
  return (runner as unknown as { transactionDepth: number }).transactionDepth;
}

/**
 * Resolves once the queries that wait on a SQL Server runner have been sent. Its driver refuses a ROLLBACK while one is
 * running, and one that slips in between two leaves the rest to autocommit. On PostgreSQL a ROLLBACK queues behind them.
 */
export async function queuedQueries(runner: QueryRunner): Promise<void> {
  const release = await (runner as { lock?: { acquire(): Promise<() => void> } }).lock?.acquire();
  release?.();
}

/** Whether the server has no transaction open for the runner, whatever TypeORM believes. */
export function autocommits(runner: QueryRunner): boolean {
  return adapterOf(runner.connection).autocommits(runner);
}

export function hasEnded(frame: Frame | undefined): boolean {
  return frame !== undefined && (frame.ended || hasEnded(frame.parent));
}

// Not in `runner.data`, which `save({ data })` replaces.
const states = new WeakMap<QueryRunner, TransactionState>();

export function stateOf(runner: QueryRunner): TransactionState {
  let state = states.get(runner);
  if (!state) states.set(runner, (state = new TransactionState(runner)));
  return state;
}

const savepoints = new AsyncLocalStorage<ReadonlyMap<QueryRunner, Frame>>();

/** The savepoint of the nested `transaction()` whose callback started the current code, even if that has ended. */
export function enclosingSavepoint(runner: QueryRunner): Frame | undefined {
  return savepoints.getStore()?.get(runner);
}

/**
 * A nested `transaction()` hands its callback the outer manager. Only the async context can tell a slow arm of a
 * savepoint that was rolled back from the outer transaction going on, and no hook of TypeORM's surrounds the callback.
 */
function followSavepoints(runner: QueryRunner, state: TransactionState): void {
  state.followsSavepoints = true;
  const manager = runner.manager as EntityManager | undefined;
  if (!manager) return;
  const transaction = manager.transaction.bind(manager) as (...args: unknown[]) => Promise<unknown>;
  const follow = (work: (inner: EntityManager) => unknown) => (inner: EntityManager) => {
    const frame = state.frame();
    return frame?.parent ? savepoints.run(new Map(savepoints.getStore()).set(runner, frame), work, inner) : work(inner);
  };
  const value = (...args: unknown[]): Promise<unknown> =>
    transaction(...args.map((arg) => (typeof arg === 'function' ? follow(arg as () => unknown) : arg)));
  Object.defineProperty(manager, 'transaction', { value, configurable: true, writable: true });
}

/**
 * TypeORM keeps `isTransactionActive` true while a ROLLBACK is in flight, and a statement sent then would autocommit.
 * These hooks mark that window. None may throw: that would reject a transaction that has committed.
 */
const subscriber: EntitySubscriberInterface = {
  afterTransactionStart({ queryRunner }) {
    const state = stateOf(queryRunner);
    const depth = transactionDepth(queryRunner);
    state.frame(depth - 1);
    if (depth !== 1) return;
    state.isWatched = true;
    state.afterCommit = [];
    // From here on, an end in plain SQL is seen too.
    autocommits(queryRunner);
    if (!state.followsSavepoints) followSavepoints(queryRunner, state);
  },
  beforeTransactionRollback({ queryRunner }) {
    const state = stateOf(queryRunner);
    state.end();
    return state.writes.idle().then(() => queuedQueries(queryRunner));
  },
  // The frame is not ended here, since the application's own hooks may still enqueue.
  beforeTransactionCommit: ({ queryRunner }) => states.get(queryRunner)?.writes.idle(),
  beforeQuery({ query, queryRunner }) {
    if (/^\s*(COMMIT|END)\b/i.test(query ?? '')) stateOf(queryRunner).end();
  },
  afterTransactionCommit({ queryRunner }) {
    // Also called when a savepoint is released.
    if (queryRunner.isTransactionActive) return;
    // SQL Server's COMMIT is no query, so this is the first that is seen of it.
    states.get(queryRunner)?.end();
    for (const action of states.get(queryRunner)?.afterCommit.splice(0) ?? []) action();
  },
};

/** Cheap to repeat, and repeated at each use because `initialize()` replaces the list of subscribers. */
export function watchTransactions(dataSource: DataSource): void {
  if (!dataSource.subscribers.includes(subscriber)) dataSource.subscribers.push(subscriber);
}
