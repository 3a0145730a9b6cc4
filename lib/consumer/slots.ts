import type { Claim } from './claim';

/** Handlers that never wait for I/O would otherwise run back to back, starving renewals and acknowledgements. */
const TIME_SLICE_MS = 5;

/** Starts claims in order, at most `size` at a time. The rest wait in a buffer. */
export class Slots {
  running = 0;
  buffered = 0;
  /** A queue from `next` on, with gaps where claims were interrupted. */
  private buffer: (Claim | undefined)[] = [];
  private next = 0;
  private sliceEndsAt = 0;
  private isYielding = false;

  constructor(
    private readonly size: number,
    /** Resolves when the slot is free again, and never rejects. */
    private readonly execute: (claim: Claim) => Promise<Claim>,
    private readonly onFreed: (claim: Claim) => void,
  ) {}

  get free(): number {
    return Math.max(this.size - this.running - this.buffered, 0);
  }

  add(claims: readonly Claim[]): void {
    this.buffer = [...this.buffer.filter(Boolean), ...claims];
    this.next = 0;
    this.buffered += claims.length;
    for (const claim of claims) {
      claim.onInterrupt = this.dismiss;
      if (claim.interruption) this.dismiss(claim);
    }
    this.sliceEndsAt = performance.now() + TIME_SLICE_MS;
    // The event loop gets a turn before a large batch, so that the next claim is on its way while this one runs.
    if (this.buffered > this.size) this.yieldThenFill();
    else this.fill();
  }

  /** Gives back, uncharged, all that has not reached a slot. */
  releaseBuffer(): void {
    for (const claim of this.buffer) claim?.interrupt('shutdown');
  }

  private fill(): void {
    while (!this.isYielding && this.buffered > 0 && this.running < this.size) {
      if (performance.now() > this.sliceEndsAt) this.yieldThenFill();
      else this.start(this.next++);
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

  private start(position: number): void {
    const claim = this.buffer[position];
    if (!claim) return;
    this.buffer[position] = undefined;
    this.buffered--;
    this.running++;
    claim.onInterrupt = undefined;
    void this.execute(claim).then(this.vacate);
  }

  /** An interrupted claim runs no handler, so it need not wait for a slot to be settled. */
  private readonly dismiss = (claim: Claim): void => this.start(this.buffer.indexOf(claim, this.next));

  private readonly vacate = (claim: Claim): void => {
    this.running--;
    this.onFreed(claim);
    this.fill();
  };
}
