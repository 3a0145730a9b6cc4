import { context, propagation, ROOT_CONTEXT, SpanKind, trace } from '@opentelemetry/api';
import type { Attributes, Link, MeterProvider, TracerProvider } from '@opentelemetry/api';
import { z } from 'zod';
import type { Message, MessagingTelemetry, TraceCarrier } from '../index';
import { destination, durationHistogram, meterOf, operation, SYSTEM } from './conventions';
import { meterProviderOption, parseOptions, tracerProviderOption } from './options';
import { TimedSpan } from './timed-span';

/** The options of {@link createTelemetry}. */
export interface TelemetryOptions {
  /** Default: the global provider. */
  tracerProvider?: TracerProvider;
  /** Default: the global provider, which must be registered before `createTelemetry` is called. */
  meterProvider?: MeterProvider;
  /**
   * How a handler's span relates to the enqueue. `'child'`, the default, puts it in the trace that enqueued the
   * message. `'link'` starts a new trace with a link to that one.
   */
  relation?: 'child' | 'link';
  /** Whether a span gets an error's text and stack as well as its name. They may quote a payload. Default: true. */
  errorDetails?: boolean;
}

const optionsSchema = z.strictObject({
  tracerProvider: tracerProviderOption,
  meterProvider: meterProviderOption,
  relation: z.enum(['child', 'link']).default('child'),
  errorDetails: z.boolean().default(true),
});

/**
 * Makes the `telemetry` option of `createMessaging`, which gives OpenTelemetry spans and metrics for each enqueue,
 * attempt and workflow step.
 *
 * @example
 * ```ts
 * const messaging = createMessaging({ dataSource, telemetry: createTelemetry() });
 * ```
 */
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
  const stepTime = durationHistogram(meter, 'outbox.step.duration', "Time taken by an attempt of a workflow's step.");

  return {
    async enqueue({ type, streams, count }, write) {
      const stream = streams.length === 1 ? streams[0] : undefined;
      const labels = { ...destination(stream, type), ...operation('send') };
      const span = tracer.startSpan(stream === undefined ? 'send' : `send ${stream}`, {
        kind: SpanKind.PRODUCER,
        attributes: { ...labels, ...(count > 1 && { 'messaging.batch.message_count': count }) },
      });
      const timedSpan = new TimedSpan(span, sendTime, labels, errorDetails);
      const active = trace.setSpan(context.active(), span);
      const carrier: Record<string, string> = {};
      propagation.inject(active, carrier);
      try {
        const ids = await context.with(active, () => write(Object.keys(carrier).length > 0 ? carrier : undefined));
        if (ids.length === 1) span.setAttribute('messaging.message.id', ids[0]!);
        return ids;
      } catch (thrown) {
        timedSpan.fail(thrown);
        throw thrown;
      } finally {
        timedSpan.end();
        sent.add(count, timedSpan.labels);
      }
    },

    run({ message, attempt, signal, trace: carrier, batch }, next) {
      const labels = { ...destination(message.stream, message.type), ...operation('process') };
      // The active context is ignored, because the claim loop may be running in that of whichever request woke it.
      const origin = propagation.extract(ROOT_CONTEXT, carrier ?? {});
      const attributes = {
        ...labels,
        ...(batch ? { 'messaging.batch.message_count': batch.length } : idsOf(message)),
        'outbox.message.tenant_id': message.tenantId,
        'outbox.message.attempt': attempt,
      };
      const links = linksTo(batch ?? [carrier]);
      const spanOptions = { kind: SpanKind.CONSUMER, attributes, links, root: relation === 'link' };
      const span = tracer.startSpan(`process ${message.stream}`, spanOptions, origin);
      consumed.add(batch?.length ?? 1, labels);
      return new TimedSpan(span, processTime, labels, errorDetails).runAttempt(origin, signal, next);
    },

    step({ message, name, attempt, signal }, next) {
      const labels = destination(message.stream, message.type);
      const attributes = { ...labels, ...idsOf(message), 'outbox.step.name': name, 'outbox.step.attempt': attempt };
      const span = tracer.startSpan(`step ${name}`, { attributes });
      return new TimedSpan(span, stepTime, labels, errorDetails).runAttempt(context.active(), signal, next);
    },
  };
}

function idsOf({ id, correlationId, eventId, entityId }: Message): Attributes {
  return {
    'messaging.message.id': id,
    'messaging.message.conversation_id': correlationId,
    'outbox.event.id': eventId,
    'outbox.message.entity_id': entityId,
  };
}

/** Links to the spans that enqueued the messages. Messages that were written together share a span, and so one link. */
function linksTo(carriers: readonly (TraceCarrier | undefined)[]): Link[] {
  const producers = carriers.flatMap(
    (carrier) => trace.getSpanContext(propagation.extract(ROOT_CONTEXT, carrier ?? {})) ?? [],
  );
  return [...new Map(producers.map((producer) => [producer.spanId, { context: producer }])).values()];
}
