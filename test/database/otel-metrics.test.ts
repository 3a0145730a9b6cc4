import { MeterProvider, MetricReader, type DataPoint } from '@opentelemetry/sdk-metrics';
import { defineJob, defineMessage, handler, job, type Messaging } from 'typeorm-outbox';
import { batchHandler, defineThrottle, defineWorkflow, workflow } from 'typeorm-outbox';
import { createTelemetry, observeMessaging } from 'typeorm-outbox/otel';
import { gate, until, useHarness } from '../support/harness';
import { startProxy } from '../support/proxy';

const harness = useHarness();
const Ping = defineMessage('ping');

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

function useMeters() {
  const reader = new Reader();
  const meterProvider = new MeterProvider({ readers: [reader] });
  return {
    meterProvider,
    observe(messaging: Messaging, options = {}) {
      const observer = observeMessaging(messaging, { meterProvider, ...options });
      harness.onCleanup(() => observer.stop());
      return observer;
    },
    /** The values of one metric, by the value of one attribute. */
    async read(name: string, attribute = 'outbox.message.type') {
      const { resourceMetrics, errors } = await reader.collect();
      expect(errors).toEqual([]);
      const all = resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
      const points = (all.find((metric) => metric.descriptor.name === name)?.dataPoints ?? []) as DataPoint<number>[];
      return Object.fromEntries(points.map((point) => [point.attributes[attribute] ?? 'none', point.value]));
    },
  };
}

test('sends, runs and their outcomes are counted and timed', async () => {
  const { meterProvider, observe, read } = useMeters();
  const flaky = handler(Ping, ({ payload }, { attempt }) => {
    if (payload === 'flaky' && attempt === 1) throw new RangeError('again');
  });
  const host = harness.host({
    consumers: { default: {} },
    handlers: [flaky],
    telemetry: createTelemetry({ meterProvider }),
  });
  observe(host);
  await host.queue('autocommit').enqueueMany(Ping, [{ payload: 'flaky' }, { payload: 'fine' }]);
  await host.drain();
  expect(await read('messaging.client.sent.messages')).toEqual({ ping: 2 });
  expect(await read('messaging.client.operation.duration')).toMatchObject({ ping: { count: 1 } });
  expect(await read('messaging.client.consumed.messages', 'messaging.destination.name')).toEqual({ default: 3 });
  expect(await read('messaging.process.duration', 'error.type')).toMatchObject({
    none: { count: 2 },
    RangeError: { count: 1 },
  });
  expect(await read('outbox.attempts', 'outbox.outcome')).toEqual({ succeeded: 2, retrying: 1 });
});

test('a host with no consumers reports depth and lag, and zero once they have drained', async () => {
  const { observe, read } = useMeters();
  const web = harness.host();
  observe(web);
  const later = await web.queue('autocommit').enqueue(Ping, null, { delay: '1h' });
  await web.queue('autocommit').enqueueMany(Ping, [{ payload: 1 }, { payload: 2 }]);
  expect(await read('outbox.depth', 'outbox.message.state')).toEqual({ due: 2, delayed: 1, parked: 0, in_progress: 0 });
  const before = await until(async () => (await web.admin.depth())[0]!.lag);
  const { ping: lag } = await read('outbox.lag');
  expect(lag).toBeGreaterThanOrEqual(before / 1000);
  expect(lag).toBeLessThanOrEqual((await web.admin.depth())[0]!.lag / 1000);

  await web.admin.cancel(later);
  await harness.host({ consumers: { default: {} }, handlers: [handler(Ping, () => {})] }).drain();
  expect(await read('outbox.depth', 'outbox.message.state')).toEqual({ due: 0, delayed: 0, parked: 0, in_progress: 0 });
  expect(await read('outbox.lag')).toEqual({ ping: 0 });
});

test('a backlog that is blocked, and one that no worker handles, each have a gauge', async () => {
  const { observe, read } = useMeters();
  const Step = defineMessage('step', { blockKeyOnFailure: true, retry: { maxAttempts: 1 } });
  const worker = await harness.worker([handler(Step, () => Promise.reject(new Error('no')))]);
  observe(worker);
  const queue = worker.queue('autocommit');
  const [blocker] = await queue.enqueueMany(Step, Array(3).fill({ payload: 1, orderingKey: 'k' }));
  await queue.enqueue(Ping, null);
  await harness.reaches(blocker!, 'Failed');
  expect(await read('outbox.blocked')).toEqual({ ping: 0, step: 2 });
  expect(await read('outbox.unhandled')).toEqual({ ping: 1, step: 0 });
});

test('what a throttle holds back has a gauge, and is no lag', async () => {
  const { observe, read } = useMeters();
  const Call = defineMessage('call', { throttle: defineThrottle('partner', { concurrency: 1 }) });
  const [started, finish] = [gate(), gate()];
  const worker = await harness.worker([handler(Call, () => (started.open(), finish.opened))]);
  observe(worker);
  await worker.queue('autocommit').enqueueMany(Call, Array(3).fill({ payload: 1 }));
  await started.opened;
  expect(await read('outbox.throttled')).toEqual({ call: 2 });
  expect(await read('outbox.lag')).toEqual({ call: 0 });
  finish.open();
  await until(async () => (await read('outbox.throttled')).call === 0);
});

test('slots are reported without depth, if that is turned off', async () => {
  const { observe, read } = useMeters();
  const [started, finish] = [gate(), gate()];
  const worker = await harness.worker([handler(Ping, () => (started.open(), finish.opened))]);
  observe(worker, { depth: false });
  await worker.queue('autocommit').enqueue(Ping, null);
  await started.opened;
  expect(await read('outbox.handlers.active', 'messaging.destination.name')).toEqual({ default: 1 });
  expect(await read('outbox.handlers.limit', 'messaging.destination.name')).toEqual({ default: 5 });
  expect(await read('outbox.depth')).toEqual({});
  finish.open();
});

test('fired schedules are counted', async () => {
  const { observe, read } = useMeters();
  observe(await harness.worker([job(defineJob('tick'), () => {}, { recurring: [{ cron: '* * * * * *' }] })]));
  expect(await until(async () => (await read('outbox.schedule.fired')).tick)).toBeGreaterThan(0);
});

test('a worker that loses its database counts its errors, and the collection still succeeds', async () => {
  const { observe, read } = useMeters();
  const proxy = await startProxy();
  const worker = await harness.worker([handler(Ping, () => {})], {
    dataSource: await harness.connect({ url: proxy.url }),
  });
  observe(worker);
  await proxy.close();
  await until(async () => (await read('outbox.errors', 'outbox.operation'))['claim messages']);
  expect(await read('outbox.depth')).toEqual({});
  expect(await read('outbox.handlers.limit', 'messaging.destination.name')).toEqual({ default: 5 });
});

test('nothing is counted after stop', async () => {
  const { observe, read } = useMeters();
  const host = harness.host({ consumers: { default: {} }, handlers: [handler(Ping, () => {})] });
  observe(host).stop();
  await host.queue('autocommit').enqueue(Ping, null);
  expect(await read('outbox.depth')).toEqual({});
  await host.drain();
  expect(await read('outbox.attempts')).toEqual({});
});

test('a batch counts each of its messages, and a step is timed', async () => {
  const { meterProvider, read } = useMeters();
  const Flow = defineWorkflow('flow');
  const handlers = [batchHandler(Ping, () => {}, { size: 5 }), workflow(Flow, (_, flow) => flow.step('one', () => {}))];
  const host = harness.host({ consumers: { default: {} }, handlers, telemetry: createTelemetry({ meterProvider }) });
  await host.queue('autocommit').enqueueMany(Ping, [{ payload: 1 }, { payload: 2 }, { payload: 3 }]);
  await host.jobs('autocommit').schedule(Flow);
  await host.drain();
  expect(await read('messaging.client.consumed.messages')).toEqual({ ping: 3, flow: 1 });
  expect(await read('messaging.process.duration')).toMatchObject({ ping: { count: 1 } });
  expect(await read('outbox.step.duration')).toMatchObject({ flow: { count: 1 } });
});

test("any host reports a throttle's places in use, and how much is held back for how long", async () => {
  const { observe, read } = useMeters();
  const Call = defineMessage('call', { throttle: defineThrottle('partner', { concurrency: 2 }) });
  const [web, release, run] = [harness.host(), gate(), jest.fn()];
  const gauges = () =>
    Promise.all(
      ['running', 'limit', 'due', 'longest_wait'].map(
        async (name) => (await read(`outbox.throttle.${name}`, 'outbox.throttle.name')).partner,
      ),
    );
  observe(web);
  const availableAt = new Date(Date.now() - 3_600_000);
  await web.queue('autocommit').enqueueMany(Call, Array(5).fill({ payload: null, availableAt }));
  const worker = await harness.worker([handler(Call, () => (run(), release.opened))]);
  await until(() => run.mock.calls.length === 2);

  expect(await gauges()).toEqual([2, 2, 3, expect.closeTo(3600, -3)]);
  release.open();
  await worker.drain();
  expect(await gauges()).toEqual([0, 2, 0, 0]);
});
