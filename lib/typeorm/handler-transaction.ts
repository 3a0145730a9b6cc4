// The transaction of a `transactional` handler. The handler's writes and the acknowledgement of its message must commit
// together or not at all. That is hard because the handler shares the runner with us. It can end the transaction
// itself, leave statements unawaited, and go on running after its timeout.
//
// The invariant is that the result of `close()` says what the server did, as the `TransactionMonitor` saw it, and that
// no statement of the handler's is passed on once the transaction has been lost, since it would commit by itself.
//
// For example, a handler times out between two INSERTs. The worker calls `close()`, which refuses all further
// statements of the handler, waits briefly for those under way, and rolls back. The second INSERT rejects, and
// `close()` gives 'rolledBack'. Had a statement hung, the connection would have been ended instead, which rolls back
// too.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { EntityManager, QueryRunner } from 'typeorm';
import { MessagingError } from '../contracts/errors';
import type { TransactionEnd, TransactionMonitor } from '../drivers/transaction-monitor';
import {
  endedByHandler,
  type Acknowledgement,
  type CloseResult,
  type HandlerTransaction,
  type ResultSet,
  type StatementValues,
} from '../storage/transaction';
import { DeadlineError, within } from '../support/waiting';
import { adapterOf } from './data-source';
import type { DriverAdapter } from './driver-adapter';
import { GuardedRunner } from './guarded-runner';
import { transactionDepth } from './internals';
import { queuedQueries, stateOf } from './transaction-watch';

/** How long a ROLLBACK, or a statement of the handler's before it, may take before the connection is ended instead. */
const ROLLBACK_TIMEOUT_MS = 1000;

export class TypeormHandlerTransaction implements HandlerTransaction {
  /** `'closing'` is entered only without our commit. From then on, the handler's statements are refused. */
  private phase: 'open' | 'committing' | 'closing' = 'open';
  /** Whether a commit from here on is ours, and holds the acknowledgement. */
  private isCommitOurs = false;
  /** Whether the handler wrote rows after it had ended the transaction. Those writes have committed by themselves. */
  private hasLateWrites = false;
  /** Whether our commit timed out or lost a race with another transaction, which is not the handler's fault. */
  private hasFailedCommit = false;
  /** The text to send in place of TypeORM's COMMIT, so that the acknowledgement takes no round trip of its own. */
  private commitRewrite: { readonly from: string; readonly to: string } | undefined;
  /** Marks the statements of our ROLLBACK and its subscribers, among those of a handler that still runs. */
  private rollingBack: AsyncLocalStorage<true> | undefined;
  private readonly adapter: DriverAdapter;
  private readonly monitor: TransactionMonitor;
  private readonly guard: GuardedRunner;

  /** The runner's transaction has just begun. */
  constructor(
    private readonly runner: QueryRunner,
    private readonly queryTimeout: number,
  ) {
    this.adapter = adapterOf(runner.connection);
    this.monitor = this.adapter.monitor(runner);
    this.guard = new GuardedRunner(runner, {
      checkStatement: (text) => this.checkStatement(text),
      hasEnded: () => this.monitor.endedAs !== undefined,
      onClosing: () => this.discard(),
    });
  }

  get manager(): EntityManager {
    return this.runner.manager;
  }

  get hasTrouble(): boolean {
    return this.monitor.hasTrouble || this.hasFailedCommit;
  }

  get subscriberError(): { readonly thrown: unknown } | undefined {
    return this.guard.subscriberError;
  }

  send(sql: string, values?: StatementValues): Promise<ResultSet[]> {
    return this.adapter.send(this.runner, () => this.assertLive(), sql, values);
  }

  preventCommit(): void {
    this.adapter.preventCommit?.(this.runner);
  }

  assertLive(): void {
    const { runner, monitor } = this;
    if (monitor.endedAs) throw endedTooEarly(monitor.endedAs);
    if (runner.isReleased) throw new MessagingError("The connection of the handler's transaction was lost.");
    const isOutermost = runner.isTransactionActive && transactionDepth(runner) === 1;
    if (isOutermost && !stateOf(runner).currentLevel()?.hasEnded) return;
    throw new MessagingError('The handler ended its transaction itself, or left a savepoint open.');
  }

  async commit(acknowledgement?: Acknowledgement): Promise<boolean> {
    const hadConflict = this.monitor.hasConflict;
    try {
      return await within(this.queryTimeout, 'COMMIT', this.sendCommit(acknowledgement));
    } catch (error) {
      if (acknowledgement?.withCommit?.meansLost(error)) return false;
      this.hasFailedCommit = error instanceof DeadlineError || this.monitor.hasConflict !== hadConflict;
      if (this.result() !== 'committed') throw error;
      // The server has committed, so the error came from a subscriber afterwards.
      this.guard.subscriberError ??= { thrown: error };
      return true;
    }
  }

  async close(): Promise<CloseResult> {
    const { runner, monitor, guard } = this;
    const wasOpen = this.phase === 'open';
    // The subscribers of a commit may go on using the runner, as after any transaction.
    if (this.result() !== 'committed') this.phase = 'closing';
    let isReusable = false;
    try {
      if (guard.unanswered > 0 || monitor.endedAs !== 'committed') {
        await within(ROLLBACK_TIMEOUT_MS, 'A query', Promise.all([guard.answers(), queuedQueries(runner)]));
      }
      // Writes after our own attempt to commit come from subscribers, and say nothing of the handler.
      this.hasLateWrites = wasOpen && monitor.hasLateWrites;
      if (monitor.endedAs !== 'committed' && runner.isTransactionActive && !runner.isReleased) await this.rollBack();
      isReusable = monitor.isReusable && guard.unanswered === 0;
    } catch {
      // Ending the connection rolls back too, and the error that led here is the one to keep.
    }
    const result = this.result();
    monitor.stop();
    await (isReusable ? guard.takeBack().release() : this.discard());
    return result;
  }

  /** What `close()` would give if nothing more happened. */
  private result(): CloseResult {
    if (this.monitor.endedAs === 'committed') return this.isCommitOurs ? 'committed' : 'committedByHandler';
    return this.hasLateWrites ? 'committedByHandler' : 'rolledBack';
  }

  private async sendCommit(acknowledgement: Acknowledgement | undefined): Promise<boolean> {
    const { runner, monitor, guard } = this;
    const rewrite = acknowledgement?.withCommit && (await this.commitWith(acknowledgement.withCommit.sql));
    // The handler's enqueues and statements count whether it awaited them or not.
    await stateOf(runner).writes.idle();
    if (guard.unanswered > 0) await guard.answers();
    this.assertLive();
    await monitor.assertCommittable();
    if (acknowledgement && !rewrite && !(await this.writeAcknowledgement(acknowledgement))) return false;
    this.assertLive();
    // `commit()` has timed out in the meantime, and `close()` has begun to roll back.
    if (this.phase !== 'open') throw new MessagingError('The commit came too late.');
    this.phase = 'committing';
    if (rewrite) this.commitRewrite = rewrite;
    else this.isCommitOurs = true;
    guard.catchSubscriberErrors();
    await runner.commitTransaction();
    if (this.result() === 'committed') return true;
    throw new MessagingError('The transaction did not commit as it should. Look at the subscribers of its commit.');
  }

  /** The rewrite that sends a SELECT together with the COMMIT, if the driver allows that. */
  private async commitWith(select: string): Promise<{ from: string; to: string } | undefined> {
    const commit = await this.adapter.commitText(this.runner);
    if (!commit) return undefined;
    return { from: commit, to: `${this.monitor.selectWithOwnRole?.(select) ?? select}; ${commit}` };
  }

  /** The handler may have switched to a role that has no rights on our tables, as row-level security makes it do. */
  private writeAcknowledgement(acknowledgement: Acknowledgement): Promise<boolean> {
    return this.monitor.withOwnRole?.(() => acknowledgement.write()) ?? acknowledgement.write();
  }

  /** Refuses a statement that would reach the connection after the transaction's end, and would commit by itself. */
  private checkStatement(text: string): string {
    const { phase, commitRewrite } = this;
    const { endedAs } = this.monitor;
    if (phase === 'closing') {
      if (this.rollingBack?.getStore()) return text;
      throw new MessagingError('This attempt is over, and its transaction was rolled back.');
    }
    if (endedAs && this.result() !== 'committed') throw endedTooEarly(endedAs);
    if (text !== commitRewrite?.from) return text;
    // The COMMIT is rewritten only once, since a subscriber may commit a transaction of its own afterwards.
    this.commitRewrite = undefined;
    this.isCommitOurs = true;
    stateOf(this.runner).endCurrentLevel();
    return commitRewrite.to;
  }

  private async rollBack(): Promise<void> {
    const { runner, monitor, guard } = this;
    // TypeORM would roll back only the savepoint, so the caller ends the connection instead.
    if (transactionDepth(runner) !== 1) throw new MessagingError('A savepoint is open.');
    guard.catchSubscriberErrors();
    const marker = (this.rollingBack = new AsyncLocalStorage());
    const rolledBack = marker.run(true, () => runner.rollbackTransaction());
    try {
      await within(ROLLBACK_TIMEOUT_MS, 'ROLLBACK', rolledBack).catch((error: unknown) => {
        // If the server has rolled back, the delay comes from one of the application's subscribers, which gets longer.
        const isSubscriberAtWork = error instanceof DeadlineError && monitor.endedAs;
        if (!isSubscriberAtWork) throw error;
        return within(this.queryTimeout, 'A subscriber', Promise.all([rolledBack, guard.answers()]));
      });
    } finally {
      // Before Node 24, an AsyncLocalStorage that is enabled slows every promise of the process.
      marker.disable();
    }
  }

  private async discard(): Promise<void> {
    await this.adapter.discard(this.guard.takeBack()).catch(() => undefined);
  }
}

function endedTooEarly(end: TransactionEnd): MessagingError {
  return endedByHandler(end === 'committed' ? 'committedByHandler' : 'rolledBack');
}
