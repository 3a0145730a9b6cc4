import { isTooLarge } from '../storage/write-sizes';
import { describeError } from '../support/describe-error';
import { NonRetryableError } from '../support/handler-errors';
import type { Claim } from './claim';
import { settlementOf, type RunSettlement, type SettlementServices } from './settlement';

/** The error of a job or a step whose work is done, but whose result the database does not take. */
export function unstorableError(refusal: unknown): Error {
  return new NonRetryableError(`The result cannot be stored. ${describeError(refusal).message}`);
}

/** Rethrows the failure of a write in a handler's transaction. A result that is too large would be so at every attempt. */
export function finalIfTooLarge(error: unknown): never {
  throw isTooLarge(error) ? unstorableError(error) : error;
}

/** What to write in place of a settlement that cannot be stored. Undefined if there is nothing to leave out of it. */
export function substituteFor(
  services: SettlementServices,
  claim: Claim,
  given: RunSettlement,
  refusal: unknown,
): RunSettlement | undefined {
  if (given.state === 'Failed' && given.followUp && !given.lacksPayload && isTooLarge(refusal)) {
    // A MessageFailed holds both the payload and the error, and so can exceed a limit that the payload alone did not.
    const { followUp } = settlementOf(services, { ...claim, row: { ...claim.row, payload: null } }, given.completion);
    return { ...given, followUp, lacksPayload: true };
  }
  if (given.state !== 'Succeeded' || !given.writes) return undefined;
  const failure = settlementOf(services, claim, { kind: 'threw', error: unstorableError(refusal) });
  return { ...failure, replacesSuccess: true };
}
