import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, Histogram, Span } from '@opentelemetry/api';

/** A span and its entry in a histogram, which end together and only once. */
export class TimedSpan {
  private readonly startedAt = performance.now();
  private hasEnded = false;

  constructor(
    private readonly span: Span,
    private readonly histogram: Histogram,
    public labels: Attributes,
    private readonly errorDetails: boolean,
  ) {}

  /**
   * Runs an attempt inside the span, and then ends the span. A snooze, as when a workflow begins to wait, is no error.
   */
  async runAttempt(outer: Context, signal: AbortSignal, next: () => Promise<void>): Promise<void> {
    const { span } = this;
    // The span ends at an abort, because the attempt is decided then, and a handler that ignores its signal may never
    // return.
    const onAbort = (): void => {
      if (nameOf(signal.reason) === 'TimeoutError') this.fail(signal.reason);
      else span.addEvent('aborted', { 'outbox.abort.reason': textOf(signal.reason) });
      this.end();
    };
    if (signal.aborted) onAbort();
    signal.addEventListener('abort', onAbort);
    try {
      await context.with(trace.setSpan(outer, span), next);
    } catch (thrown) {
      if (nameOf(thrown) === 'Snoozed') span.addEvent('snoozed');
      else this.fail(thrown);
      throw thrown;
    } finally {
      signal.removeEventListener('abort', onAbort);
      this.end();
    }
  }

  fail(thrown: unknown): void {
    if (this.hasEnded) return;
    const name = typeOf(thrown);
    this.labels = { ...this.labels, 'error.type': name };
    this.span.setAttribute('error.type', name);
    const message = this.errorDetails ? textOf(thrown) : undefined;
    this.span.setStatus({ code: SpanStatusCode.ERROR, message });
    if (this.errorDetails) this.span.recordException({ name, message, stack: fieldOf(thrown, 'stack') });
  }

  end(): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.span.end();
    this.histogram.record((performance.now() - this.startedAt) / 1000, this.labels);
  }
}

const nameOf = (thrown: unknown): string => fieldOf(thrown, 'name') ?? '_OTHER';

/**
 * What to call an error: its `name`, or its class if it only inherits the name of a class that it extends. The log
 * follows the same rule.
 */
function typeOf(thrown: unknown): string {
  const name = nameOf(thrown);
  try {
    const classes: string[] = [];
    // Bounded, since a proxy can have an endless chain of prototypes.
    for (let type = Object(thrown).constructor; type && classes.length < 20; type = Object.getPrototypeOf(type)) {
      classes.push(fieldOf(type, 'name') ?? '');
    }
    const [own, ...parents] = classes.filter(Boolean);
    return parents.some((parent) => parent.toLowerCase() === name.toLowerCase()) ? own! : name;
  } catch {
    return name;
  }
}

const textOf = (thrown: unknown): string | undefined =>
  typeof thrown === 'string' ? thrown : fieldOf(thrown, 'message');

function fieldOf(thrown: unknown, field: keyof Error): string | undefined {
  try {
    const value: unknown = Object(thrown)[field];
    return typeof value === 'string' ? value : undefined;
  } catch {
    // A getter that throws must not take the place of the handler's own error.
    return undefined;
  }
}
