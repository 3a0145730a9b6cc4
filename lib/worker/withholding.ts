// A handler can ignore its signal and run on after its attempt has timed out. Writing the attempt's settlement at that
// moment would let other work start beside the handler: the message's own retry, the next message of its ordering key, or
// another message of its throttle. So such a settlement is withheld, and the claim keeps its lease, until the handler
// returns or `stuckAfter` has passed.
import { clearTimeout, now, setTimeout } from '../support/timers';
import type { Claim } from './claim';
import type { RunSettlement } from './settlement';

/** Whether other messages wait for this claim to end, because it holds an ordering key or has a place in a throttle. */
export function holdsUpOthers({ row, permit }: Claim): boolean {
  return row.ordered || permit !== undefined;
}

/** The settlements of a run whose handler has yet to return. */
export class WithheldSettlements {
  private readonly since = now();
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly settlements: readonly RunSettlement[],
    maxMillis: number,
    onTimeout: () => void,
  ) {
    this.timer = setTimeout(onTimeout, maxMillis);
  }

  /** Ends the wait, and gives the settlements to write. */
  take(): RunSettlement[] {
    clearTimeout(this.timer);
    const waited = Math.floor(now() - this.since);
    // A snooze still ends at the time that was asked for, so that an overdue step does not stretch a workflow's sleep.
    return this.settlements.map((settlement) =>
      settlement.completion.kind === 'snoozed'
        ? { ...settlement, delay: Math.max(settlement.completion.delay - waited, 0) }
        : settlement,
    );
  }
}
