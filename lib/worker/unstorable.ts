import { isTooLarge } from '../storage/write-sizes';
import { describeError } from '../support/describe-error';
import { NonRetryableError } from '../support/handler-errors';
import type { Claim } from './claim';
import type { Engine } from './runtime';
import { settlementOf, type Decided } from './settlement';

/** The error of a job or a step whose work is done, but whose result the database does not take. */
export function unstorableError(refusal: unknown): Error {
  return new NonRetryableError(`The result cannot be stored. ${describeError(refusal).message}`);
}

/** For the write of a result in a handler's transaction. Another attempt would only be refused again. */
export function finalIfTooLarge(error: unknown): never {
  throw isTooLarge(error) ? unstorableError(error) : error;
}

/** What to write in place of a settlement that cannot be stored, if there is anything to leave out of it. */
export function substituteFor(engine: Engine, claim: Claim, given: Decided, refusal: unknown): Decided | undefined {
  if (given.state === 'Failed' && given.followUp && !given.lacksPayload && isTooLarge(refusal)) {
    // A MessageFailed holds the payload and the error, and so can pass a limit that the payload alone did not.
    const { followUp } = settlementOf(engine, { ...claim, row: { ...claim.row, payload: null } }, given.outcome);
    return { ...given, followUp, lacksPayload: true };
  }
  if (given.state !== 'Succeeded' || !given.writes) return undefined;
  return { ...settlementOf(engine, claim, { kind: 'threw', error: unstorableError(refusal) }), replacesSuccess: true };
}
