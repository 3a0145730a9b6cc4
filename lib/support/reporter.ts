import { Subject } from 'rxjs';
import type { ErrorInfo } from '../contracts/error-info';
import type { MessagingEvent } from '../contracts/events';
import type { Logger } from '../contracts/logger';
import { describeError, errorClass, withReasons } from './describe-error';

const REPEAT_AFTER_MS = 60_000;
const MAX_TOPICS = 1000;
const MAX_VARIANTS = 10;
/** One outage of the database shows as a refusal, a reset, a shutdown and a timeout in turn. All count as one error. */
const OUTAGE_CODE = /^(ECONN[A-Z]+|EPIPE|ETIMED?OUT|E(HOST|NET)UNREACH|ESOCKET|08...|57P0.)$/;
const OUTAGE_TEXT = /^(Connection terminated|Client .* not queryable|timeout exp)/;

/**
 * Tells the application what happens. Every event goes to `events`. Problems also go to the log, but not each repeat.
 */
export class Reporter {
  readonly events = new Subject<MessagingEvent>();
  private readonly topics = new Map<string, { loggedAt: Map<string, number>; skipped: number }>();

  constructor(readonly logger: Logger) {}

  /**
   * Reports that one of the library's own operations has failed, and does not throw. Operations that share a `topic`
   * log an outage of the database once between them.
   */
  problem(operation: string, thrown: unknown, topic = operation): void {
    const error = describeError(thrown);
    const name = errorClass(thrown);
    const reason = name === 'Error' ? withReasons(error) : `${withReasons(error)} (${name})`;
    const line = `Could not ${operation}: ${reason}`;
    if (isOutage(error)) this.log('error', topic, line, 'outage');
    else this.log('error', operation, line, reason);
    this.events.next({ type: 'error', operation, error });
  }

  /**
   * Logs at most one line a minute for each `variant` of a `topic`, so that a repeated error is skipped and a different
   * error is not. At most {@link MAX_VARIANTS} variants are logged in that minute, because each error of one outage may
   * have a text of its own.
   */
  log(level: keyof Logger, topic: string, line: string, variant = ''): void {
    const now = performance.now();
    if (this.topics.size >= MAX_TOPICS && !this.topics.has(topic)) this.topics.clear();
    const state = this.topics.get(topic) ?? { loggedAt: new Map<string, number>(), skipped: 0 };
    this.topics.set(topic, state);
    const { loggedAt, skipped } = state;
    for (const [earlier, at] of loggedAt) if (now - at >= REPEAT_AFTER_MS) loggedAt.delete(earlier);
    if (loggedAt.has(variant) || loggedAt.size >= MAX_VARIANTS) {
      state.skipped++;
      return;
    }
    loggedAt.set(variant, now);
    state.skipped = 0;
    this.logger[level](skipped ? `${line} (${skipped} more like it were not logged)` : line);
  }
}

function isOutage({ name, code, message }: ErrorInfo): boolean {
  return name === 'DeadlineError' || OUTAGE_CODE.test(String(code)) || OUTAGE_TEXT.test(message);
}
