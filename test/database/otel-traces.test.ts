import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { defineJob, defineMessage, handler, job, NonRetryableError, type MessagingOptions } from 'typeorm-outbox';
import { createTelemetry, type TelemetryOptions } from 'typeorm-outbox/otel';
import { gate, uniqueName, useHarness } from '../support/harness';

const harness = useHarness();
const exporter = new InMemorySpanExporter();
const Ping = defineMessage('ping');

beforeAll(() => new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register());
afterEach(() => exporter.reset());
afterAll(() => [trace, context, propagation].forEach((api) => api.disable()));

const spans = (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name);
const traced = (handlers: MessagingOptions['handlers'] = [], options?: TelemetryOptions) =>
  harness.host({
    handlers,
    ...(handlers.length > 0 && { consumers: { default: {} } }),
    telemetry: createTelemetry(options),
  });

function inRequest(work: () => Promise<unknown>) {
  return trace.getTracer('app').startActiveSpan('request', async (span) => {
    await work();
    span.end();
    return span.spanContext();
  });
}

test("a handler's span in another process joins the request that enqueued it", async () => {
  const request = await inRequest(() => harness.dataSource.transaction((tx) => traced().queue(tx).enqueue(Ping, null)));
  const file = path.join(__dirname, 'fixtures/traced-worker.ts');
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', file, harness.schema]);
  const [work, processed] = JSON.parse(stdout);
  const [sent] = spans('send default');
  expect(sent!.parentSpanContext?.spanId).toBe(request.spanId);
  expect(processed).toMatchObject({
    name: 'process default',
    traceId: request.traceId,
    parent: sent!.spanContext().spanId,
  });
  expect(work).toMatchObject({ name: 'work', traceId: request.traceId, parent: processed.spanId });
});

test('spans follow the messaging conventions and hold no payload', async () => {
  const host = traced([handler(Ping, () => {})]);
  const id = await host.queue('autocommit').enqueue(Ping, 'secret', { correlationId: 'c', entityId: 7, tenantId: 't' });
  await host.drain();
  const common = (operation: string) => ({
    'messaging.system': 'typeorm-outbox',
    'messaging.destination.name': 'default',
    'messaging.operation.name': operation,
    'messaging.operation.type': operation,
    'messaging.message.id': id,
    'outbox.message.type': 'ping',
  });
  expect(exporter.getFinishedSpans().map(({ kind, attributes }) => [kind, attributes])).toEqual([
    [SpanKind.PRODUCER, common('send')],
    [
      SpanKind.CONSUMER,
      {
        ...common('process'),
        'messaging.message.conversation_id': 'c',
        'outbox.message.entity_id': '7',
        'outbox.message.tenant_id': 't',
        'outbox.message.attempt': 1,
      },
    ],
  ]);
});

test('a batch has one span, which is the parent of each run', async () => {
  const host = traced([handler(Ping, () => {})]);
  await host.queue('autocommit').enqueueMany(Ping, [{ payload: 1 }, { payload: 2 }]);
  await host.drain();
  const [sent] = spans('send default');
  expect(sent!.attributes['messaging.batch.message_count']).toBe(2);
  expect(spans('process default').map((span) => span.parentSpanContext?.spanId)).toEqual(
    Array(2).fill(sent!.spanContext().spanId),
  );
});

test('retries, failure notices, jobs, continuations and baggage all stay with the trace', async () => {
  const [First, Second] = [defineJob('first'), defineJob('second')];
  let plan: string | undefined;
  const host = traced([
    handler(Ping, () => Promise.reject(new RangeError('too far'))),
    // Without a transaction the job would commit at once, and its span could end before this one.
    handler(Ping.failed, (_failure, { jobs }) => jobs.schedule(First, undefined, { continueWith: Second }), {
      transactional: true,
    }),
    job(First, () => {}),
    job(Second, () => void (plan = propagation.getActiveBaggage()?.getEntry('plan')?.value)),
  ]);
  const withBaggage = propagation.setBaggage(context.active(), propagation.createBaggage({ plan: { value: 'gold' } }));
  const { traceId } = await context.with(withBaggage, () =>
    inRequest(() => host.queue('autocommit').enqueue(Ping, null)),
  );
  await host.drain();
  const runs = spans('process default');
  expect(runs.map((span) => span.attributes['outbox.message.type'])).toEqual([
    'ping',
    'ping',
    'ping',
    'ping:failed',
    'first',
    'second',
  ]);
  expect(new Set(runs.map((span) => span.spanContext().traceId))).toEqual(new Set([traceId]));
  expect(plan).toBe('gold');
  expect(runs[2]).toMatchObject({
    status: { code: SpanStatusCode.ERROR, message: 'too far' },
    attributes: { 'error.type': 'RangeError', 'outbox.message.attempt': 3 },
    events: [{ name: 'exception' }],
  });
});

test("relation: 'link' starts a trace of its own that points back", async () => {
  const host = traced([handler(Ping, () => {})], { relation: 'link' });
  const { traceId } = await inRequest(() => host.queue('autocommit').enqueue(Ping, null));
  await host.drain();
  const [run] = spans('process default');
  expect(run!.spanContext().traceId).not.toBe(traceId);
  expect(run!.links.map((link) => link.context.traceId)).toEqual([traceId]);
});

test('a message with no context does not join whatever trace the worker is in', async () => {
  await harness.host().queue('autocommit').enqueue(Ping, null);
  await inRequest(() => traced([handler(Ping, () => {})]).drain());
  expect(spans('process default').map((span) => span.parentSpanContext)).toEqual([undefined]);
});

test('a timeout ends the span as an error while the handler still hangs', async () => {
  const Slow = defineMessage('slow', { timeout: 50, retry: { maxAttempts: 1 } });
  const hang = gate();
  const host = traced([handler(Slow, () => hang.opened)]);
  await host.start();
  await harness.reaches(await host.queue('autocommit').enqueue(Slow, null), 'Failed');
  expect(spans('process default').map((span) => span.attributes['error.type'])).toEqual(['TimeoutError']);
  hang.open();
});

test('a snooze is no error', async () => {
  const host = traced([handler(Ping, (_message, { snooze }) => snooze('1h'))]);
  await host.queue('autocommit').enqueue(Ping, null);
  await host.drain();
  expect(spans('process default')).toMatchObject([
    { status: { code: SpanStatusCode.UNSET }, events: [{ name: 'snoozed' }] },
  ]);
});

test("errorDetails: false keeps an error's text out of the span", async () => {
  const host = traced([handler(Ping, () => Promise.reject(new NonRetryableError('secret')))], { errorDetails: false });
  await host.queue('autocommit').enqueue(Ping, null);
  await host.drain();
  const [{ status, events, attributes }] = spans('process default') as [ReturnType<typeof spans>[0]];
  expect([status, events, attributes['error.type']]).toEqual([{ code: SpanStatusCode.ERROR }, [], 'NonRetryableError']);
});

test('a failed write marks its span and still rejects', async () => {
  const host = harness.host({ schema: uniqueName(), telemetry: createTelemetry() });
  await expect(host.queue('autocommit').enqueue(Ping, null)).rejects.toThrow();
  expect(spans('send default').map((span) => span.status.code)).toEqual([SpanStatusCode.ERROR]);
});

test('a wrong option is named', () => {
  expect(() => createTelemetry({ relation: 'cousin' as never })).toThrow('createTelemetry: relation');
  expect(() => createTelemetry({ meterProvider: {} as never })).toThrow('must have the method getMeter');
});
