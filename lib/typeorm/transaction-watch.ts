// An enqueue must never reach the connection after its transaction has ended, since it would then commit by itself.
// TypeORM cannot tell us in time: it keeps `isTransactionActive` true while a ROLLBACK is on its way, and a nested
// `transaction()` shares its manager with the outer one. So a subscriber follows every transaction of the DataSource.
//
// The invariant is that a level, which is a transaction or a savepoint, is marked as ended before the statement that
// ends it is sent, and that TypeORM's commit and rollback wait for the writes of ours that are under way.
//
// For example, `Promise.all([failsAtOnce(tx), slowThenEnqueue(tx)])` makes TypeORM roll back while the second function
// still runs. The subscriber marks the level, and the late enqueue is refused instead of leaving a message behind.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { DataSource, EntityManager, EntitySubscriberInterface, QueryRunner } from 'typeorm';
import { Mutex } from '../support/mutex';
import { adapterOf } from './data-source';
import { transactionDepth } from './internals';

/** A transaction, or a savepoint inside `parent`. */
export interface TransactionLevel {
  /** Set as soon as a ROLLBACK or the final COMMIT is on its way. */
  hasEnded: boolean;
  readonly parent?: TransactionLevel;
}

/** What is known of the transaction on one runner. */
class TransactionState {
  /** False if the transaction began before we subscribed, so that its rollback may have gone unseen. */
  isWatched = false;
  /** Our writes run one at a time, in the order of the calls. */
  readonly writes = new Mutex();
  afterCommit: (() => void)[] = [];
  /** Whether the runner's manager has been given the `transaction()` of {@link followSavepoints}. */
  followsSavepoints = false;
  /** The outermost first. */
  private readonly levels: TransactionLevel[] = [];

  constructor(private readonly runner: QueryRunner) {}

  /** The innermost level, or undefined outside a transaction. */
  currentLevel(): TransactionLevel | undefined {
    this.setDepth(transactionDepth(this.runner));
    return this.levels.at(-1);
  }

  endCurrentLevel(): void {
    const level = this.currentLevel();
    if (level) level.hasEnded = true;
  }

  /** Forgets the levels that are deeper than `depth`, and adds those that are missing. */
  setDepth(depth: number): void {
    this.levels.splice(depth);
    while (this.levels.length < depth) this.levels.push({ hasEnded: false, parent: this.levels.at(-1) });
  }
}

// The state is not kept in `runner.data`, since `save({ data })` replaces that.
const states = new WeakMap<QueryRunner, TransactionState>();

export function stateOf(runner: QueryRunner): TransactionState {
  if (!states.has(runner)) states.set(runner, new TransactionState(runner));
  return states.get(runner)!;
}

/** Whether a level has ended, or one of those around it. */
export function hasEnded(level: TransactionLevel | undefined): boolean {
  return level !== undefined && (level.hasEnded || hasEnded(level.parent));
}

/** Whether the server has no transaction open for the runner, whatever TypeORM believes. */
export function autocommits(runner: QueryRunner): boolean {
  return adapterOf(runner.connection).autocommits(runner);
}

/**
 * Resolves once the queries that wait on a SQL Server runner have been sent. That driver refuses a ROLLBACK while a
 * query is running, and a ROLLBACK that slips in between two queries leaves the rest to commit by themselves. The other
 * runners have no such queue, since their drivers put the ROLLBACK behind the earlier queries.
 */
export async function queuedQueries(runner: QueryRunner): Promise<void> {
  const release = await (runner as { lock?: { acquire(): Promise<() => void> } }).lock?.acquire();
  release?.();
}

const savepoints = new AsyncLocalStorage<ReadonlyMap<QueryRunner, TransactionLevel>>();

/** The savepoint of the nested `transaction()` whose callback started the current code, even if that has ended. */
export function enclosingSavepoint(runner: QueryRunner): TransactionLevel | undefined {
  return savepoints.getStore()?.get(runner);
}

/**
 * Makes a nested `transaction()` run its callback in an async context that names the savepoint. The callback gets the
 * outer manager, so only the context can tell leftover work of a rolled-back savepoint from the outer transaction going
 * on. No hook of TypeORM's surrounds the callback, so the manager's method is replaced.
 */
function followSavepoints(runner: QueryRunner, state: TransactionState): void {
  state.followsSavepoints = true;
  const manager = runner.manager as EntityManager | undefined;
  if (!manager) return;
  const original = manager.transaction.bind(manager) as (...args: unknown[]) => Promise<unknown>;
  const inSavepoint = (work: (inner: EntityManager) => unknown) => (inner: EntityManager) => {
    const level = state.currentLevel();
    if (!level?.parent) return work(inner);
    return savepoints.run(new Map(savepoints.getStore()).set(runner, level), work, inner);
  };
  // The callback is the first argument, or the second after an isolation level.
  const transaction = (...args: unknown[]): Promise<unknown> =>
    original(...args.map((arg) => (typeof arg === 'function' ? inSavepoint(arg as () => unknown) : arg)));
  Object.defineProperty(manager, 'transaction', { value: transaction, configurable: true, writable: true });
}

/** None of these hooks may throw, since that would reject a transaction that has committed. */
const subscriber: EntitySubscriberInterface = {
  afterTransactionStart({ queryRunner }) {
    const state = stateOf(queryRunner);
    const depth = transactionDepth(queryRunner);
    // An earlier transaction or savepoint at this depth must not be taken for the new one.
    state.setDepth(depth - 1);
    if (depth !== 1) return;
    state.isWatched = true;
    state.afterCommit = [];
    // The first call starts to monitor the connection, so that an end in plain SQL is seen too.
    autocommits(queryRunner);
    if (!state.followsSavepoints) followSavepoints(queryRunner, state);
  },
  beforeTransactionRollback({ queryRunner }) {
    const state = stateOf(queryRunner);
    state.endCurrentLevel();
    return state.writes.idle().then(() => queuedQueries(queryRunner));
  },
  // The level is not ended here, since the application's own subscribers may still enqueue.
  beforeTransactionCommit: ({ queryRunner }) => states.get(queryRunner)?.writes.idle(),
  beforeQuery({ query, queryRunner }) {
    if (/^\s*(COMMIT|END)\b/i.test(query ?? '')) stateOf(queryRunner).endCurrentLevel();
  },
  afterTransactionCommit({ queryRunner }) {
    // TypeORM also calls this hook when it releases a savepoint.
    if (queryRunner.isTransactionActive) return;
    const state = states.get(queryRunner);
    // SQL Server's COMMIT is no query, so `beforeQuery` has not seen it.
    state?.endCurrentLevel();
    for (const action of state?.afterCommit.splice(0) ?? []) action();
  },
};

/** Subscribes to the DataSource's transactions. Call it at each use, since `initialize()` replaces the subscribers. */
export function watchTransactions(dataSource: DataSource): void {
  if (!dataSource.subscribers.includes(subscriber)) dataSource.subscribers.push(subscriber);
}
