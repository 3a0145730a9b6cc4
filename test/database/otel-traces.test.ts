import { execFile } from 'node:child_process';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { defineEvent, defineJob, defineMessage, handler, job, NonRetryableError } from 'typeorm-outbox';
import { batchHandler, defineWorkflow, workflow, type JobContext, type MessagingOptions } from 'typeorm-outbox';
import { createTelemetry, type TelemetryOptions } from 'typeorm-outbox/otel';
import { aborted, gate, uniqueName, useHarness } from '../support/harness';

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
  expect(exporter.getFinishedSpans().map(({ kind, attributes }) => ({ kind, attributes }))).toEqual([
    { kind: SpanKind.PRODUCER, attributes: common('send') },
    {
      kind: SpanKind.CONSUMER,
      attributes: {
        ...common('process'),
        'messaging.message.conversation_id': 'c',
        'outbox.message.entity_id': '7',
        'outbox.message.tenant_id': 't',
        'outbox.message.attempt': 1,
      },
    },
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
  expect({ status, events, errorType: attributes['error.type'] }).toEqual({
    status: { code: SpanStatusCode.ERROR },
    events: [],
    errorType: 'NonRetryableError',
  });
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

test.each(['child', 'link'] as const)(
  'each delivery is tied to its publish as a %s, a replayed one too',
  async (relation) => {
    const Placed = defineEvent('placed');
    const subscriber = (name: string) => traced([handler(Placed.subscription(name), () => {})], { relation });
    const [mail, search] = [subscriber('mail'), subscriber('search')];
    await mail.drain();
    await inRequest(() => traced().queue('autocommit').publish(Placed, null));
    await search.drain();
    await search.admin.subscriptions.replay('placed/search');
    for (const host of [mail, search]) await host.drain();

    const [sent, ...others] = spans('send default');
    expect(sent!.attributes['outbox.message.type']).toBe('placed');
    expect(others).toEqual([]);
    const { spanId } = sent!.spanContext();
    const [event] = (await mail.admin.list({ type: 'placed' })).messages;
    expect(sent!.attributes['messaging.message.id']).toBe(event!.id);
    const deliveries = spans('process default').map(({ attributes, links, parentSpanContext }) => ({
      type: attributes['outbox.message.type'],
      eventId: attributes['outbox.event.id'],
      linkedSpanIds: links.map((link) => link.context.spanId),
      parentSpanId: parentSpanContext?.spanId,
    }));
    expect(deliveries).toEqual(
      ['placed/mail', 'placed/search'].map((type) => ({
        type,
        eventId: event!.id,
        linkedSpanIds: [spanId],
        parentSpanId: relation === 'child' ? spanId : undefined,
      })),
    );
  },
);

test("a batch's span starts a trace, links to the send of each message, and has no one message's ids", async () => {
  const host = traced([batchHandler(Ping, () => {}, { size: 10 })]);
  const queue = host.queue('autocommit');
  await inRequest(() => queue.enqueue(Ping, 1, { entityId: 7 }));
  await inRequest(() => queue.enqueueMany(Ping, [{ payload: 2 }, { payload: 3 }]));
  await traced().queue('autocommit').enqueue(Ping, 4);
  await harness.host().queue('autocommit').enqueue(Ping, 'untraced');
  await inRequest(() => host.drain());

  const [processed, ...others] = spans('process default');
  const sendIds = spans('send default').map((span) => span.spanContext().spanId);
  expect(others).toEqual([]);
  expect(processed!.parentSpanContext).toBeUndefined();
  expect(sendIds).toHaveLength(3);
  expect(processed!.links.map((link) => link.context.spanId).sort()).toEqual(sendIds.sort());
  expect(processed!.attributes['messaging.batch.message_count']).toBe(5);
  expect(Object.keys(processed!.attributes).filter((name) => /[._]id$/.test(name))).toEqual([]);
});

describe('the trace of a workflow', () => {
  const Flow = defineWorkflow('flow');
  const Child = defineJob<number>('child');

  /** Each span as the path that leads to it, with how it ended. */
  function paths() {
    const all = exporter.getFinishedSpans();
    const pathOf = ({ name, parentSpanContext, attributes }: (typeof all)[number]): string => {
      const parent = all.find((span) => span.spanContext().spanId === parentSpanContext?.spanId);
      const own = name.replace('default', String(attributes['outbox.message.type']));
      return parent ? `${pathOf(parent)} > ${own}` : own;
    };
    return all.map((span) => [pathOf(span), ...span.events.map(({ name }) => name), span.status.code].join(' ')).sort();
  }

  test('shows each step once, its children and its own spans, and a wait is no error', async () => {
    const host = traced([
      job(Child, () => {}),
      workflow(Flow, async (_, flow) => {
        await flow.step('split', () => trace.getTracer('app').startSpan('work').end());
        await flow.map('load', Child, [1, 2]);
        await flow.step('apply', () => {}, { transactional: true });
      }),
    ]);
    await host.jobs('autocommit').schedule(Flow);
    await host.drain();

    const run = 'send flow > process flow';
    expect(paths()).toEqual([
      'send flow 0',
      `${run} 0`,
      `${run} > send child 0`,
      `${run} > send child > process child 0`,
      `${run} > send child > process child 0`,
      `${run} > step apply 0`,
      `${run} > step split 0`,
      `${run} > step split > work 0`,
      `${run} snoozed 0`,
    ]);
  });

  test('keeps apart the steps of workflows that run at once', async () => {
    const steps = workflow(Flow, async (_, flow) => {
      for (const name of ['a', 'b', 'c']) await flow.step(name, () => {}, { transactional: name === 'b' });
    });
    const host = traced([steps]);
    for (let n = 0; n < 5; n++) await host.jobs('autocommit').schedule(Flow);
    await host.drain();

    const runOf = new Map(spans('process default').map((run) => [run.spanContext().spanId, run.attributes]));
    const all = ['a', 'b', 'c'].flatMap((name) => spans(`step ${name}`));
    expect(all).toHaveLength(15);
    expect(all.map((step) => runOf.get(step.parentSpanContext!.spanId)?.['messaging.message.id'])).toEqual(
      all.map((step) => step.attributes['messaging.message.id']),
    );
  });

  test('marks the attempts of a step that throw or time out, and not the workflow that goes on', async () => {
    const flaky = ({ attempt, signal }: JobContext) => {
      if (attempt === 1) throw new RangeError('again');
      return attempt === 2 ? aborted(signal).then(() => sleep(50)) : undefined;
    };
    const host = traced([workflow(Flow, (_, flow) => flow.step('flaky', flaky, { timeout: 200 }))]);
    await host.start();
    await harness.reaches(await host.jobs('autocommit').schedule(Flow), 'Succeeded');

    const attempts = spans('step flaky').map(({ attributes }) => ({
      attempt: attributes['outbox.step.attempt'],
      errorType: attributes['error.type'],
    }));
    expect(attempts).toEqual([
      { attempt: 1, errorType: 'RangeError' },
      { attempt: 2, errorType: 'TimeoutError' },
      { attempt: 3, errorType: undefined },
    ]);
    expect(new Set(spans('process default').map(({ status }) => status.code))).toEqual(new Set([SpanStatusCode.UNSET]));
  });
});
