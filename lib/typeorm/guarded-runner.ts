import type { QueryRunner } from 'typeorm';

/** Whoever has lent a runner to a handler. */
export interface Owner {
  /** Gives the text to send in place of a statement's, or throws to refuse it. */
  checkStatement(text: string): string;
  /** Whether the transaction has ended on the server. */
  hasEnded(): boolean;
  /**
   * Called when the DataSource is being destroyed. The owner must take the runner back, since TypeORM waits for that.
   */
  onClosing(): Promise<void>;
}

type Query = (text: string, ...rest: unknown[]) => Promise<unknown>;
type Broadcast = (event: string, ...rest: unknown[]) => Promise<void>;

/** A runner that is lent to a handler. Its statements are checked and counted, and only its owner releases it. */
export class GuardedRunner {
  /** What a subscriber threw once the transaction had ended. On SQL Server, TypeORM would let that end the process. */
  subscriberError: { readonly thrown: unknown } | undefined;
  /**
   * How many statements have no answer yet. Some may not have reached the connection, since subscribers can delay them.
   */
  unanswered = 0;
  private answerWaiters: (() => void)[] = [];
  private readonly restore: () => void;

  constructor(
    private readonly runner: QueryRunner,
    private readonly owner: Owner,
  ) {
    const query = runner.query.bind(runner) as Query;
    const answered = (): void => {
      if (--this.unanswered === 0) for (const resume of this.answerWaiters.splice(0)) resume();
    };
    runner.query = ((text: string, ...rest: unknown[]) => {
      try {
        const answer = query(owner.checkStatement(text), ...rest);
        this.unanswered++;
        answer.then(answered, answered);
        return answer;
      } catch (refusal) {
        return Promise.reject(refusal);
      }
    }) as never;

    // At `destroy()`, TypeORM's PostgreSQL driver releases the runners in this list until the list is empty. This
    // runner ignores `release()`, which would make that loop endless. So a stand-in takes its place, and tells the
    // owner.
    const { connectedQueryRunners: open = [] } = runner.connection.driver as { connectedQueryRunners?: object[] };
    const standIn = { release: () => owner.onClosing() };
    const release = runner.release.bind(runner);
    if (open.includes(runner)) open[open.indexOf(runner)] = standIn;
    runner.release = () => Promise.resolve();
    this.restore = () => {
      runner.release = release;
      if (open.includes(standIn)) open.splice(open.indexOf(standIn), 1);
    };
  }

  /** Call this before ending the transaction, so that what a subscriber throws afterwards goes to `subscriberError`. */
  catchSubscriberErrors(): void {
    const { broadcaster, connection } = this.runner;
    // With one subscriber there is nothing to catch, since that is our own, which never throws.
    if (connection.subscribers.length === 1) return;
    const broadcast = broadcaster.broadcast.bind(broadcaster) as Broadcast;
    broadcaster.broadcast = ((event: string, ...rest: unknown[]) => {
      const sent = broadcast(event, ...rest);
      if (event !== 'AfterTransactionCommit' && event !== 'AfterTransactionRollback') return sent;
      return this.owner.hasEnded() ? sent.catch((thrown: unknown) => void (this.subscriberError ??= { thrown })) : sent;
    }) as never;
  }

  /** Resolves once every statement so far has its answer. */
  async answers(): Promise<void> {
    while (this.unanswered > 0) await new Promise<void>((resolve) => this.answerWaiters.push(resolve));
  }

  /** Gives the runner, with a `release` that works again. */
  takeBack(): QueryRunner {
    this.restore();
    return this.runner;
  }
}
