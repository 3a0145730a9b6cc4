import type { Completion } from '../lifecycle/verdict';
import { endedByHandler, type Acknowledgement, type HandlerTransaction } from '../storage/transaction';
import type { Reporter } from '../support/reporter';

/** An attempt's completion once its transaction is over. */
export interface Conclusion {
  readonly completion: Completion;
  /** Set if the transaction has decided the claim, so that the worker has nothing left to write. */
  readonly result?: 'Succeeded' | 'lost';
  /** Whether the connection or the server failed the attempt, and all of its writes were rolled back. */
  readonly hadTrouble?: boolean;
}

/** Commits the transaction if the handlers have returned, and otherwise rolls it back. It never rejects. */
export async function conclude(
  transaction: HandlerTransaction,
  given: Completion,
  reporter: Reporter,
  acknowledgement?: Acknowledgement,
): Promise<Conclusion> {
  let completion = given;
  let isLost = false;
  if (given.kind === 'returned') {
    try {
      isLost = !(await transaction.commit(acknowledgement));
    } catch (error) {
      completion = { kind: 'threw', error };
    }
  }
  // This is read before closing, since a connection that breaks during the rollback did not cause the failure.
  const hadTrouble = transaction.hasTrouble;
  const closed = await transaction.close();
  if (transaction.subscriberError)
    reporter.problem("run a subscriber of a handler's transaction", transaction.subscriberError.thrown);
  if (closed === 'committed') return { completion: given, result: 'Succeeded' };
  if (isLost) return { completion, result: 'lost' };
  if (closed === 'rolledBack' || given.kind === 'cancelled') return { completion, hadTrouble };
  // The handler's writes have committed with no acknowledgement, so another attempt would repeat them.
  const error = endedByHandler(closed, given.kind === 'threw' ? { cause: given.error } : undefined);
  return { completion: { kind: 'threw', error, isFinal: true } };
}
