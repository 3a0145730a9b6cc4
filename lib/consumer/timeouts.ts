import type { Claim } from './claim';
import { ownDefinition } from './registry';

/** Interrupts handlers that run too long. One that returns within the turn of the event loop never gets a timer. */
export class Timeouts {
  private justStarted: Claim[] = [];

  constructor(private readonly stuckAfter: number) {}

  watch(claim: Claim): void {
    if (this.justStarted.push(claim) === 1) setImmediate(() => this.setTimers());
  }

  private setTimers(): void {
    const claims = this.justStarted;
    this.justStarted = [];
    for (const claim of claims) {
      if (claim.phase !== 'running') continue;
      const timeout = ownDefinition(claim.route)?.timeout ?? this.stuckAfter;
      const left = Math.ceil(claim.since + timeout - performance.now());
      claim.timer = setTimeout(() => claim.interrupt('timeout', timeout), Math.max(left, 0));
    }
  }
}
