import type { Outcome } from '../lifecycle/verdict';
import { endedByHandler, type Acknowledgement, type HandlerTransaction } from '../storage/transaction';
import type { Reporter } from '../support/reporter';

/** An attempt's outcome once its transaction is over. */
export interface Conclusion {
  readonly outcome: Outcome;
  /** Whether the transaction has decided the claim, so that nothing is left to write. */
  readonly result?: 'Succeeded' | 'lost';
  /** Whether the connection or the server failed the attempt, and all of it was rolled back. */
  readonly hadTrouble?: boolean;
}

/** Commits the transaction of handlers that have returned, and rolls back any other. It never rejects. */
export async function conclude(
  transaction: HandlerTransaction,
  given: Outcome,
  reporter: Reporter,
  acknowledgement?: Acknowledgement,
): Promise<Conclusion> {
  let outcome = given;
  let isLost = false;
  if (given.kind === 'returned') {
    try {
      isLost = !(await transaction.commit(acknowledgement));
    } catch (error) {
      outcome = { kind: 'threw', error };
    }
  }
  // Read first, since a connection that breaks during the rollback did not cause the failure.
  const hadTrouble = transaction.hasTrouble;
  const fate = await transaction.close();
  if (transaction.subscriberError)
    reporter.problem("run a subscriber of a handler's transaction", transaction.subscriberError.thrown);
  if (fate === 'committed') return { outcome: given, result: 'Succeeded' };
  if (isLost) return { outcome, result: 'lost' };
  if (fate === 'rolledBack' || given.kind === 'cancelled') return { outcome, hadTrouble };
  const error = endedByHandler(fate, given.kind === 'threw' ? { cause: given.error } : undefined);
  return { outcome: { kind: 'threw', error, isFinal: true } };
}
