import type { DataSource, QueryRunner } from 'typeorm';
import { NoTransactionError } from '../contracts/errors';
import type { MessagingOptions } from '../contracts/options';
import type { TransactionScope } from '../contracts/transaction-scope';
import type { CallerTransaction } from '../storage/transaction';
import { requireTransactionDepth } from './internals';
import { transactionOn } from './open-transaction';
import {
  autocommits,
  enclosingSavepoint,
  hasEnded,
  stateOf,
  watchTransactions,
  type TransactionLevel,
} from './transaction-watch';

const FIX =
  "Pass the manager given by dataSource.transaction(async (tx) => …), or 'autocommit' to write outside any transaction.";

/**
 * Turns what the application gave `queue()` or `jobs()` into a function that finds the transaction for each write. With
 * no scope, that function asks the `currentManager` option. It throws `NoTransactionError` if no transaction is live.
 */
export function transactionFinder(
  { dataSource, currentManager }: Pick<MessagingOptions, 'dataSource' | 'currentManager'>,
  given: TransactionScope | undefined,
): () => CallerTransaction | 'autocommit' {
  watchTransactions(dataSource);
  // A queue that was made inside a savepoint belongs to it. Once that is rolled back, its writes would land outside it.
  const savepoint = openSavepoint(runnerOf(given));
  return () => {
    const scope: TransactionScope | undefined = given ?? currentManager?.();
    if (scope === 'autocommit') return scope;
    const runner = runnerOf(scope);
    if (runner) return join(dataSource, runner, savepoint);
    if (given) throw new NoTransactionError(`The manager is in no transaction. ${FIX}`);
    const problem = currentManager ? 'currentManager gave no transaction' : 'No transaction was given';
    throw new NoTransactionError(`${problem}. ${FIX}`);
  };
}

/** The runner's transaction as it is now. A later transaction on the same runner does not count as this one. */
function join(dataSource: DataSource, runner: QueryRunner, savepoint: TransactionLevel | undefined): CallerTransaction {
  if (runner.connection !== dataSource) {
    throw new NoTransactionError('The transaction belongs to another DataSource than the one of createMessaging.');
  }
  requireTransactionDepth(runner);
  watchTransactions(dataSource);
  const state = stateOf(runner);
  const level = state.currentLevel();
  const enclosing = enclosingSavepoint(runner);

  function assertLive(): void {
    if (!level || !runner.isTransactionActive || runner.isReleased || autocommits(runner)) {
      throw new NoTransactionError(`The transaction has ended, or has not begun. ${FIX}`);
    }
    if (hasEnded(level) || hasEnded(savepoint) || hasEnded(enclosing)) {
      throw new NoTransactionError('The transaction or savepoint has been rolled back, or is ending just now.');
    }
  }

  function inOrder<T>(write: () => Promise<T>): Promise<T> {
    return state.writes.run(async () => {
      if (!state.isWatched) await awaitUnseenRollback(runner);
      assertLive();
      state.isWatched = true;
      return write();
    });
  }

  assertLive();
  const { send, preventCommit } = transactionOn(runner, assertLive);
  return { send, assertLive, preventCommit, inOrder, afterCommit: (action) => void state.afterCommit.push(action) };
}

/**
 * If the transaction began before we subscribed, a ROLLBACK may be on its way that no hook has told us of. A statement
 * queues behind that ROLLBACK, so the runner's flags are true once it has its answer. SQL Server's driver does not
 * queue the statement, and rejects it.
 */
async function awaitUnseenRollback(runner: QueryRunner): Promise<void> {
  try {
    await runner.query('SELECT 1');
  } catch (cause) {
    throw new NoTransactionError('The transaction takes no more statements: it has failed, or is ending.', { cause });
  }
}

function openSavepoint(runner: QueryRunner | undefined): TransactionLevel | undefined {
  const level = runner && stateOf(runner).currentLevel();
  return level?.parent ? level : undefined;
}

function runnerOf(scope: TransactionScope | undefined): QueryRunner | undefined {
  if (typeof scope !== 'object' || scope === null) return undefined;
  return 'isTransactionActive' in scope ? scope : scope.queryRunner;
}
