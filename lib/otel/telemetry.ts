import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Histogram, MeterProvider, Span, TracerProvider } from '@opentelemetry/api';
import { z } from 'zod';
import type { MessagingTelemetry } from '../index';
import { destination, durationHistogram, meterOf, operation, SYSTEM } from './conventions';
import { meterProviderOption, parseOptions, tracerProviderOption } from './options';

/** The options of {@link createTelemetry}. */
export interface TelemetryOptions {
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
  /** Default: the global one, which must be registered before this call. */
  meterProvider?: MeterProvider;
  /** `'child'`, the default, puts a handler's span in the trace that enqueued it. `'link'` starts a linked trace. */
  relation?: 'child' | 'link';
  /** Whether a span gets an error's text and stack, which may quote a payload, as well as its name. Default: true. */
  errorDetails?: boolean;
}

const optionsSchema = z.strictObject({
  tracerProvider: tracerProviderOption,
  meterProvider: meterProviderOption,
  relation: z.enum(['child', 'link']).default('child'),
  errorDetails: z.boolean().default(true),
});

/** Makes the `telemetry` option of `createMessaging`: spans and metrics for each enqueue and each attempt. */
export function createTelemetry(options: TelemetryOptions = {}): MessagingTelemetry {
  const parsed = parseOptions('createTelemetry', optionsSchema, options);
  const { tracerProvider = trace.getTracerProvider(), meterProvider, relation, errorDetails } = parsed;
  const tracer = tracerProvider.getTracer(SYSTEM);
  const meter = meterOf(meterProvider);
  const counter = (name: string, description: string): ReturnType<typeof meter.createCounter> =>
    meter.createCounter(name, { description, unit: '{message}' });
  const sent = counter('messaging.client.sent.messages', 'Messages that a producer tried to write.');
  const consumed = counter('messaging.client.consumed.messages', 'Messages that were given to handlers.');
  const sendTime = durationHistogram(meter, 'messaging.client.operation.duration', 'Time taken by an enqueue.');
  const processTime = durationHistogram(meter, 'messaging.process.duration', 'Time taken by the handlers of a run.');

  return {
    async enqueue({ type, streams, count }, write) {
      const stream = streams.length === 1 ? streams[0] : undefined;
      const labels = { ...destination(stream, type), ...operation('send') };
      const span = tracer.startSpan(stream === undefined ? 'send' : `send ${stream}`, {
        kind: SpanKind.PRODUCER,
        attributes: { ...labels, ...(count > 1 && { 'messaging.batch.message_count': count }) },
      });
      const step = new Step(span, sendTime, labels, errorDetails);
      const active = trace.setSpan(context.active(), span);
      const carrier: Record<string, string> = {};
      propagation.inject(active, carrier);
      try {
        const ids = await context.with(active, () => write(Object.keys(carrier).length > 0 ? carrier : undefined));
        if (ids.length === 1) span.setAttribute('messaging.message.id', ids[0]!);
        return ids;
      } catch (thrown) {
        step.fail(thrown);
        throw thrown;
      } finally {
        step.end();
        sent.add(count, step.labels);
      }
    },

    async run({ message, attempt, signal, trace: carrier }, next) {
      const labels = { ...destination(message.stream, message.type), ...operation('process') };
      // From the root: the claim loop may be running in the context of whichever request happened to wake it.
      const origin = propagation.extract(ROOT_CONTEXT, carrier ?? {});
      const producer = trace.getSpanContext(origin);
      const attributes = {
        ...labels,
        'messaging.message.id': message.id,
        'messaging.message.conversation_id': message.correlationId,
        'outbox.message.entity_id': message.entityId,
        'outbox.message.tenant_id': message.tenantId,
        'outbox.message.attempt': attempt,
      };
      const links = producer ? [{ context: producer }] : [];
      const spanOptions = { kind: SpanKind.CONSUMER, attributes, links, root: relation === 'link' };
      const span = tracer.startSpan(`process ${message.stream}`, spanOptions, origin);
      const step = new Step(span, processTime, labels, errorDetails);
      // The abort decides the attempt, and a handler that ignores its signal may never return.
      const onAbort = (): void => {
        if (nameOf(signal.reason) === 'TimeoutError') step.fail(signal.reason);
        else span.addEvent('aborted', { 'outbox.abort.reason': textOf(signal.reason) });
        step.end();
      };
      if (signal.aborted) onAbort();
      signal.addEventListener('abort', onAbort);
      consumed.add(1, labels);
      try {
        await context.with(trace.setSpan(origin, span), next);
      } catch (thrown) {
        if (nameOf(thrown) === 'Snoozed') span.addEvent('snoozed');
        else step.fail(thrown);
        throw thrown;
      } finally {
        signal.removeEventListener('abort', onAbort);
        step.end();
      }
    },
  };
}

/** A span and its entry in a histogram, which end together and only once. */
class Step {
  private readonly startedAt = performance.now();
  private hasEnded = false;

  constructor(
    private readonly span: Span,
    private readonly histogram: Histogram,
    public labels: Attributes,
    private readonly errorDetails: boolean,
  ) {}

  fail(thrown: unknown): void {
    if (this.hasEnded) return;
    const name = nameOf(thrown);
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
