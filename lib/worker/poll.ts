import { pausedStreams } from '../storage/streams';
import { clearTimeout, now, setTimeout } from '../support/timers';
import type { WorkerServices } from './services';

const FASTEST_POLL_MS = 25;

/** The consumer, as its poll sees it. */
export interface PolledConsumer {
  wake(): void;
  /** Whether it holds claims that have not started, and that a pause should take from it. */
  hasUnstarted(): boolean;
  onPaused(): void;
}

/** Finds out for a consumer what no notification has told it: that there is new work, or that its stream is paused. */
export class Poll {
  private delay: number;
  private claimedAt = 0;
  private wakeTimer: NodeJS.Timeout | undefined;
  private pauseTimer: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(
    private readonly services: Pick<WorkerServices, 'workerStore' | 'settings'>,
    private readonly stream: string,
    private readonly consumer: PolledConsumer,
  ) {
    this.delay = services.settings.pollInterval;
  }

  start(): void {
    if (this.isStopped) return;
    // A pause must take effect within one `pollInterval`, so it is looked for several times in each.
    const period = Math.max(this.services.settings.pollInterval / 3, FASTEST_POLL_MS);
    this.pauseTimer = setTimeout(() => void this.lookForPause(period).then(() => this.start()), period);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.wakeTimer);
    clearTimeout(this.pauseTimer);
  }

  /** A claim does the work of the next poll. If polls went on during slow claims, the consumer would never rest. */
  onClaiming(): void {
    clearTimeout(this.wakeTimer);
  }

  /** Sets the next poll. Where the database has no notifications, polls speed up while they find work. */
  onClaimed(count: number): void {
    const { workerStore, settings } = this.services;
    if (!workerStore.canListen)
      this.delay = Math.min(count > 0 ? FASTEST_POLL_MS : this.delay * 2, settings.pollInterval);
    this.claimedAt = now();
    if (!this.isStopped) this.wakeTimer = setTimeout(() => this.consumer.wake(), this.delay);
  }

  /** Each claim tells whether the stream is paused, but a consumer whose buffer is full makes no claim. */
  private async lookForPause(period: number): Promise<void> {
    if (now() - this.claimedAt < period || !this.consumer.hasUnstarted()) return;
    const connection = this.services.workerStore.connections.in('autocommit');
    // A failure is not reported here, since the renewal of leases reports whatever is wrong with the database.
    const paused = await pausedStreams(connection).catch((): string[] => []);
    if (paused.includes(this.stream)) this.consumer.onPaused();
  }
}
