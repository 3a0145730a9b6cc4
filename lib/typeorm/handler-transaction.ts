import { AsyncLocalStorage } from 'node:async_hooks';
import type { EntityManager, QueryRunner } from 'typeorm';
import { MessagingError } from '../contracts/errors';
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
import { GuardedRunner } from './guarded-runner';
import { queuedQueries, stateOf, transactionDepth } from './transaction-watch';
import type { DriverAdapter, Witness } from './witness';

/** How long a ROLLBACK, or a statement of the handler's before it, may take before the connection is ended instead. */
const ROLLBACK_PATIENCE_MS = 1000;

/** The transaction of a `transactional` handler. It goes by what the server says, not by what was sent. */
export class TypeormHandlerTransaction implements HandlerTransaction {
  private phase: 'open' | 'committing' | 'closing' = 'open';
  /** Whether a commit from here on is ours, and holds the acknowledgement. */
  private isCommitOurs = false;
  private hasLateWrites = false;
  private hasFailedCommit = false;
  private swap: { readonly from: string; readonly to: string } | undefined;
  /** Marks the statements of our ROLLBACK and its subscribers, among those of a handler that still runs. */
  private rollingBack: AsyncLocalStorage<true> | undefined;
  private readonly adapter: DriverAdapter;
  private readonly witness: Witness;
  private readonly guard: GuardedRunner;

  constructor(
    private readonly runner: QueryRunner,
    private readonly queryTimeout: number,
  ) {
    this.adapter = adapterOf(runner.connection);
    const witness = (this.witness = this.adapter.witness(runner));
    this.guard = new GuardedRunner(runner, {
      admit: (text) => this.admit(text),
      hasEnded: () => witness.ending !== undefined,
      onClosing: () => this.discard(),
    });
  }

  get manager(): EntityManager {
    return this.runner.manager;
  }

  /** Whether the connection or the server has failed the transaction so far, whatever the handler did. */
  get hasTrouble(): boolean {
    return this.witness.hasTrouble || this.hasFailedCommit;
  }

  /** What a subscriber threw after the end. It changes nothing. */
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
    const { runner, witness } = this;
    if (witness.ending) throw endedByHandler(witness.ending === 'committed' ? 'committedByHandler' : 'rolledBack');
    if (runner.isReleased) throw new MessagingError("The connection of the handler's transaction was lost.");
    if (runner.isTransactionActive && transactionDepth(runner) === 1 && !stateOf(runner).frame()?.ended) return;
    throw new MessagingError('The handler ended its transaction itself, or left a savepoint open.');
  }

  /** Resolves with false if the claim is lost. Whatever happens, `close` must follow, and has the last word. */
  async commit(acknowledgement?: Acknowledgement): Promise<boolean> {
    const hadConflict = this.witness.hasConflict;
    try {
      return await within(this.queryTimeout, 'COMMIT', this.sendCommit(acknowledgement));
    } catch (error) {
      if (acknowledgement?.withCommit?.meansLost(error)) return false;
      this.hasFailedCommit = error instanceof DeadlineError || this.witness.hasConflict !== hadConflict;
      if (this.fate() !== 'committed') throw error;
      this.guard.subscriberError ??= { thrown: error };
      return true;
    }
  }

  /** Rolls back what has not been committed, and gives up the connection. It never rejects. */
  async close(): Promise<CloseResult> {
    const { runner, witness, guard } = this;
    const wasOpen = this.phase === 'open';
    // The subscribers of a commit may go on using the runner, as after any transaction.
    if (this.fate() !== 'committed') this.phase = 'closing';
    let isClean = false;
    try {
      const isQuiet = guard.unanswered === 0 && witness.ending === 'committed';
      if (!isQuiet)
        await within(ROLLBACK_PATIENCE_MS, 'A query', Promise.all([guard.answers(), queuedQueries(runner)]));
      this.hasLateWrites = wasOpen && witness.hasLateWrites;
      if (witness.ending !== 'committed' && runner.isTransactionActive && !runner.isReleased) await this.rollBack();
      isClean = witness.isReusable && guard.unanswered === 0;
    } catch {
      // Ending the connection rolls back too, and the error that led here is the one to keep.
    }
    const fate = this.fate();
    witness.dismiss();
    await (isClean ? guard.takeBack().release() : this.discard());
    return fate;
  }

  private fate(): CloseResult {
    if (this.witness.ending === 'committed') return this.isCommitOurs ? 'committed' : 'committedByHandler';
    return this.hasLateWrites ? 'committedByHandler' : 'rolledBack';
  }

  private async sendCommit(acknowledgement: Acknowledgement | undefined): Promise<boolean> {
    const { runner, witness, guard } = this;
    const select = acknowledgement?.withCommit?.sql;
    const from = select && (await this.adapter.commitText(runner));
    // The handler's enqueues and statements count whether it awaited them or not.
    await stateOf(runner).writes.idle();
    if (guard.unanswered > 0) await guard.answers();
    this.assertLive();
    await witness.assertCommittable();
    if (!from && acknowledgement && !(await this.write(acknowledgement))) return false;
    this.assertLive();
    if (this.phase !== 'open') throw new MessagingError('The commit came too late.');
    this.phase = 'committing';
    if (from) this.swap = { from, to: `${witness.selectWithOwnRole?.(select) ?? select}; ${from}` };
    else this.isCommitOurs = true;
    guard.catchSubscriberErrors();
    await runner.commitTransaction();
    if (this.fate() === 'committed') return true;
    throw new MessagingError('The transaction did not commit as it should. Look at the subscribers of its commit.');
  }

  /** The handler may have switched to a role that has no rights on our tables, as row-level security makes it do. */
  private write(acknowledgement: Acknowledgement): Promise<boolean> {
    return this.witness.withOwnRole?.(() => acknowledgement.write()) ?? acknowledgement.write();
  }

  /** A statement that reached the connection after the transaction's end would autocommit, so it is refused. */
  private admit(text: string): string {
    const { phase, swap } = this;
    const { ending } = this.witness;
    if (phase === 'closing') {
      if (this.rollingBack?.getStore()) return text;
      throw new MessagingError('This attempt is over, and its transaction was rolled back.');
    }
    if (ending && this.fate() !== 'committed')
      throw endedByHandler(ending === 'committed' ? 'committedByHandler' : ending);
    if (text !== swap?.from) return text;
    // Only this once, since a subscriber may commit a transaction of its own afterwards.
    this.swap = undefined;
    this.isCommitOurs = true;
    stateOf(this.runner).end();
    return swap.to;
  }

  private async rollBack(): Promise<void> {
    const { runner, witness, guard } = this;
    if (transactionDepth(runner) !== 1) throw new MessagingError('A savepoint is open.');
    guard.catchSubscriberErrors();
    const marker = (this.rollingBack = new AsyncLocalStorage());
    const rolledBack = marker.run(true, () => runner.rollbackTransaction());
    try {
      await within(ROLLBACK_PATIENCE_MS, 'ROLLBACK', rolledBack).catch((error: unknown) => {
        const isSubscriberAtWork = error instanceof DeadlineError && witness.ending;
        if (!isSubscriberAtWork) throw error;
        return within(this.queryTimeout, 'A subscriber', Promise.all([rolledBack, guard.answers()]));
      });
    } finally {
      // While it is enabled it slows every promise of the process, before Node 24.
      marker.disable();
    }
  }

  private async discard(): Promise<void> {
    await this.adapter.discard(this.guard.takeBack()).catch(() => undefined);
  }
}
