import type { Claim } from './claim';

/** Handlers that never wait for I/O would otherwise run back to back, starving renewals and acknowledgements. */
const TIME_SLICE_MS = 5;

/** Starts claims in order, at most `size` at a time. The rest wait in a buffer. */
export class Slots {
  readonly running = new Set<Claim>();
  private readonly buffer = new Set<Claim>();
  private sliceEndsAt = 0;
  private isYielding = false;

  constructor(
    private readonly size: number,
    /** Resolves when the slot is free again, and never rejects. */
    private readonly execute: (claim: Claim) => Promise<void>,
    private readonly onFreed: (claim: Claim) => void,
  ) {}

  get free(): number {
    return Math.max(this.size - this.running.size - this.buffer.size, 0);
  }

  get buffered(): number {
    return this.buffer.size;
  }

  add(claims: readonly Claim[]): void {
    for (const claim of claims) {
      this.buffer.add(claim);
      // An interrupted claim runs no handler, so it need not wait for a slot to be settled.
      claim.onInterrupt = () => this.start(claim);
      if (claim.interruption) this.start(claim);
    }
    this.sliceEndsAt = performance.now() + TIME_SLICE_MS;
    // The event loop gets a turn before a large batch, so that the next claim is on its way while this one runs.
    if (this.buffer.size > this.size) this.yieldThenFill();
    else this.fill();
  }

  /** Gives back, uncharged, all that has not reached a slot. */
  releaseBuffer(): void {
    for (const claim of [...this.buffer]) claim.interrupt('shutdown');
  }

  private fill(): void {
    if (this.isYielding || this.buffer.size === 0) return;
    for (const claim of this.buffer) {
      if (this.running.size >= this.size) return;
      if (performance.now() > this.sliceEndsAt) return this.yieldThenFill();
      this.start(claim);
    }
  }

  private yieldThenFill(): void {
    if (this.isYielding) return;
    this.isYielding = true;
    setImmediate(() => {
      this.isYielding = false;
      this.sliceEndsAt = performance.now() + TIME_SLICE_MS;
      this.fill();
    });
  }

  private start(claim: Claim): void {
    this.buffer.delete(claim);
    claim.onInterrupt = undefined;
    this.running.add(claim);
    void this.execute(claim).then(() => {
      this.running.delete(claim);
      this.onFreed(claim);
      this.fill();
    });
  }
}
