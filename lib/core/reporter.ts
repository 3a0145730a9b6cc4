import { Subject } from 'rxjs';
import { describeError } from './error-info';
import type { MessagingEvent } from './events';
import type { Logger } from './logger';

const QUIET_MS = 60_000;
const MAX_TOPICS = 1000;

/** Tells the application what happens: everything through events, and trouble through the log, without flooding it. */
export class Reporter {
  readonly events = new Subject<MessagingEvent>();
  private readonly topics = new Map<string, { loggedAt: number; skipped: number }>();

  constructor(readonly logger: Logger) {}

  /** Reports that an operation of our own failed. The caller goes on. */
  problem(operation: string, thrown: unknown): void {
    const error = describeError(thrown);
    this.log('error', operation, `Could not ${operation}: ${error.message}`);
    this.events.next({ type: 'error', operation, error });
  }

  /** Logs at most one line a minute for each topic. */
  log(level: keyof Logger, topic: string, line: string): void {
    const last = this.topics.get(topic);
    const now = performance.now();
    if (last && now - last.loggedAt < QUIET_MS) {
      last.skipped++;
      return;
    }
    if (this.topics.size >= MAX_TOPICS) this.topics.clear();
    this.topics.set(topic, { loggedAt: now, skipped: 0 });
    this.logger[level](last?.skipped ? `${line} (${last.skipped} more like it were not logged)` : line);
  }
}
