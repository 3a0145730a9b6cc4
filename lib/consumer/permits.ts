/** A counting semaphore that serves its waiters in order. */
export class Permits {
  private readonly waiters: (() => void)[] = [];

  constructor(private free: number) {}

  /** Takes as many as are free, up to `wanted`. */
  takeUpTo(wanted: number): number {
    const taken = Math.min(this.free, wanted);
    this.free -= taken;
    return taken;
  }

  take(): Promise<Permits> {
    if (this.takeUpTo(1) === 1) return Promise.resolve(this);
    return new Promise((resolve) => this.waiters.push(() => resolve(this)));
  }

  give(count = 1): void {
    const served = this.waiters.splice(0, count);
    this.free += count - served.length;
    for (const serve of served) serve();
  }
}

/** One consumer's hold on shared permits while it claims. Left with none, it queues for one and is woken. */
export class Reservation {
  count = 0;
  isWaiting = false;

  constructor(
    readonly permits: Permits,
    private readonly onGranted: () => void,
  ) {}

  reserve(wanted: number): number {
    this.count += this.permits.takeUpTo(Math.max(wanted - this.count, 0));
    return this.count;
  }

  /** Hands one over to a claim, if any is left. */
  use(): Permits | undefined {
    if (this.count === 0) return undefined;
    this.count--;
    return this.permits;
  }

  /** Queues for one more, because messages may have been left for want of it. */
  waitForMore(): void {
    if (this.isWaiting) return;
    this.isWaiting = true;
    void this.permits.take().then(() => {
      this.isWaiting = false;
      this.count++;
      this.onGranted();
    });
  }

  giveBack(): void {
    if (this.count > 0) this.permits.give(this.count);
    this.count = 0;
  }
}
