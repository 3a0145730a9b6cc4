import type { EntityManager, QueryRunner } from 'typeorm';
import { NoTransactionError } from '../contracts/errors';
import type { CallerTransaction, Session, Notification, Store } from '../storage/store';
import type { Settings } from '../support/settings';
import {
  autocommits,
  enclosingSavepoint,
  hasEnded,
  stateOf,
  watchTransactions,
  type Frame,
} from '../typeorm/transaction-watch';
import type { Announcer } from './announcer';

/** Where a queue or a scheduler writes: in the transaction of a manager or runner, or in none. */
export type TransactionScope = EntityManager | QueryRunner | 'autocommit';

/** What the writing side of one `createMessaging` shares. */
export interface Outbox {
  readonly settings: Settings;
  readonly store: Store;
  readonly announcer: Announcer;
  /** The definition that this host's handlers know by a name, once they are loaded. */
  readonly handled?: (name: string) => object | undefined;
}

const FIX =
  "Pass the manager given by dataSource.transaction(async (tx) => …), or 'autocommit' to write outside any transaction.";

/** Runs statements in one scope, and only while its transaction is live. */
export class Writer {
  /** The savepoint that was open when this was made. Once that is rolled back, writes would land outside it. */
  private readonly savepoint: Frame | undefined;

  /** With no scope, each write asks the `currentManager` option for one. */
  constructor(
    readonly outbox: Outbox,
    private readonly scope: TransactionScope | undefined,
  ) {
    watchTransactions(outbox.settings.dataSource);
    const runner = runnerOf(scope);
    const frame = runner && stateOf(runner).frame();
    this.savepoint = frame?.parent ? frame : undefined;
  }

  /** Runs `work` after this transaction's earlier writes, and announces `notifications` once it has committed. */
  async write<T>(work: (session: Session, notifications: Set<Notification>) => Promise<T>): Promise<T> {
    const { announcer, settings } = this.outbox;
    const notifications = new Set<Notification>();
    const scope = this.scope ?? settings.currentManager?.();
    if (scope === 'autocommit') {
      const result = await work(scope, notifications);
      announcer.announce(notifications);
      return result;
    }
    const transaction = this.join(scope);
    const state = stateOf(transaction.runner);
    const earlier = state.lastStatement;
    const turn = (async (): Promise<T> => {
      if (earlier) await earlier;
      // Queued behind any ROLLBACK that we could not see begin, so that the runner's flag is true to life afterwards.
      if (!state.witnessed) await transaction.runner.query('SELECT 1').catch(refuse);
      transaction.assertLive();
      state.witnessed = true;
      const result = await work(transaction, notifications);
      if (notifications.size > 0) state.afterCommit.push(() => announcer.announce(notifications));
      return result;
    })();
    state.lastStatement = turn.catch(() => undefined);
    return turn;
  }

  private join(scope: EntityManager | QueryRunner | undefined): CallerTransaction {
    const { dataSource, currentManager } = this.outbox.settings;
    const runner = runnerOf(scope);
    if (!runner) {
      const ambient = currentManager ? 'currentManager gave no transaction' : 'No transaction was given';
      throw new NoTransactionError(`${this.scope ? 'The manager is in no transaction' : ambient}. ${FIX}`);
    }
    if (runner.connection !== dataSource) {
      throw new NoTransactionError('The transaction belongs to another DataSource than the one of createMessaging.');
    }
    watchTransactions(dataSource);
    const frame = stateOf(runner).frame();
    const enclosing = enclosingSavepoint(runner);
    const assertLive = (): void => {
      if (!frame || !runner.isTransactionActive || runner.isReleased || autocommits(runner)) {
        throw new NoTransactionError(`The transaction has ended, or has not begun. ${FIX}`);
      }
      if (hasEnded(frame) || hasEnded(this.savepoint) || hasEnded(enclosing)) {
        throw new NoTransactionError('The transaction or savepoint has been rolled back, or is ending just now.');
      }
    };
    assertLive();
    return { runner, assertLive };
  }
}

/** SQL Server's driver rejects a statement during a ROLLBACK, where PostgreSQL's would queue it. */
function refuse(cause: unknown): never {
  throw new NoTransactionError('The transaction takes no more statements: it has failed, or is ending.', { cause });
}

function runnerOf(scope: TransactionScope | undefined): QueryRunner | undefined {
  if (typeof scope !== 'object' || scope === null) return undefined;
  return 'isTransactionActive' in scope ? scope : scope.queryRunner;
}
