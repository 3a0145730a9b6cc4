import { setImmediate as turn } from 'node:timers/promises';
import { batchHandler, defineEvent, defineJob, defineMessage, defineThrottle, defineWorkflow } from 'typeorm-outbox';
import { handler, job, workflow } from 'typeorm-outbox';
import { Random } from '../chaos/random';
import { aborted, until, useHarness } from '../support/harness';
import { isBatch, isEvent, isRefused, lineOf, Model, type Kind, type Send } from './fixtures/combination-model';

const harness = useHarness();
const KINDS: Kind[] = ['message', 'batch', 'job', 'workflow', 'subscription', 'batch subscription'];
const CONCURRENCY = 3;
const Limit = defineThrottle('limit', { concurrency: CONCURRENCY });
const Child = defineJob('child');

/** Each kind of work, with and without the throttle. */
const SHAPES = KINDS.flatMap((kind) =>
  [undefined, Limit].map((throttle) => {
    const name = `${kind} ${throttle ? 'throttled' : 'free'}`;
    const options = { ...(throttle && { throttle }), retry: { maxAttempts: 3, baseDelay: 0 } };
    const define = { job: defineJob, workflow: defineWorkflow }[kind as string] ?? defineMessage;
    const sent = isEvent({ kind }) ? defineEvent(name) : define(name, options);
    const handled = isEvent({ kind }) ? sent.subscription('only', options) : sent;
    return { kind, sent, handled, throttle };
  }),
);
const shapeOf = ({ type }: Send) => SHAPES.find(({ handled }) => handled.name === type)!;

/** Every shape, with every set of keys and every cancel. The seed orders them, and makes their keys meet. */
function plan(random: Random): Send[] {
  const sends = SHAPES.flatMap(({ kind, handled }) =>
    Array.from({ length: 8 }, (_, bits) => bits).flatMap((bits) =>
      (['never', 'never', 'waiting', 'running'] as const).map((cancel) => ({
        kind,
        type: handled.name,
        options: {
          ...(bits & 1 && { orderingKey: `line ${random.between(1, 6)}` }),
          ...(bits & 2 && { key: 'key', onConflict: random.pick(['ignore', 'replace'] as const) }),
          ...(bits & 4 && { idempotencyKey: `once ${random.between(1, 5)}` }),
        },
        // A batch goes on until all of its messages are cancelled.
        cancel: cancel === 'running' && isBatch({ kind }) ? ('never' as const) : cancel,
        rollsBack: random.chance(0.1),
      })),
    ),
  );
  return random.shuffle(sends).map((send, number) => ({ ...send, number }));
}

/** Handlers for all shapes, which record what they do. Every fifth payload fails once. */
function application(sends: Send[]) {
  const seen = { log: [] as [event: 'start' | 'end', Send][], mostThrottled: 0 };
  const failed = new Set<number>();
  let throttled = 0;
  const queue = harness.host().queue('autocommit');

  async function work(number: number, id: string, signal: AbortSignal, isOver = true) {
    const send = sends[number]!;
    const places = shapeOf(send).throttle ? 1 : 0;
    seen.mostThrottled = Math.max(seen.mostThrottled, (throttled += places));
    try {
      if (!failed.has(number)) seen.log.push(['start', send]);
      await turn();
      if (number % 5 === 0 && !failed.has(number) && failed.add(number)) throw new Error('Once');
      if (send.cancel === 'running') await queue.cancel(id).then(() => aborted(signal));
      if (isOver || send.cancel === 'running') seen.log.push(['end', send]);
      signal.throwIfAborted();
    } finally {
      throttled -= places;
    }
  }

  const handlers = SHAPES.map(({ kind, handled }) => {
    if (kind === 'job') return job(handled, (number, { jobId, signal }) => work(number, jobId, signal));
    if (kind === 'workflow') {
      return workflow(handled, async (number, flow) => {
        await flow.step('first', ({ signal }) => work(number, flow.jobId, signal, false));
        await flow.run('child', Child);
        await flow.step('last', () => void seen.log.push(['end', sends[number]!]));
      });
    }
    if (!isBatch({ kind })) return handler(handled, ({ id, payload }, { signal }) => work(payload, id, signal));
    return batchHandler(
      handled,
      async (messages, { signal, fail }) => {
        await Promise.all(messages.map((m) => work(m.payload, m.id, signal).catch((error) => fail(m, error))));
      },
      { size: 4 },
    );
  });
  return { seen, handlers: [...handlers, job(Child, () => {})] };
}

function write(host, session, send: Send): Promise<string> {
  const { kind, sent } = shapeOf(send);
  const options = { ...send.options, entityId: send.number };
  if (kind === 'job' || kind === 'workflow') return host.jobs(session).schedule(sent, send.number, options);
  return host.queue(session)[isEvent(send) ? 'publish' : 'enqueue'](sent, send.number, options);
}

test.each(['1', '2'])('every mix of features does what the model says, with seed %s', async (seed) => {
  const sends = plan(new Random(seed));
  const { seen, handlers } = application(sends);
  const web = harness.host();
  const model = new Model();
  const ids = new Map<Send, string>();
  const stored = async (filter = {}) =>
    (await web.admin.list({ ...filter, limit: 1000 })).messages.filter(({ type }) =>
      SHAPES.some(({ handled }) => handled.name === type),
    );

  async function perform(send: Send) {
    if (isRefused(send)) return expect(async () => write(web, 'autocommit', send)).rejects.toThrow(/key/);
    const duplicate = model.duplicateOf(send);
    const runner = harness.dataSource.createQueryRunner();
    await runner.startTransaction();
    const id = await write(web, runner.manager, send);
    await runner[send.rollsBack ? 'rollbackTransaction' : 'commitTransaction']().then(() => runner.release());
    expect({ send, duplicateOf: [...ids].find(([, known]) => known === id)?.[0] }).toEqual({
      send,
      duplicateOf: duplicate?.first,
    });
    if (send.rollsBack) return;
    const message = model.commit(send);
    ids.set(message.first, id);
    if (send.cancel !== 'waiting') return;
    const [row] = await stored({ entityId: String(message.last.number) });
    expect({ send, cancelResult: await web.queue('autocommit').cancel(row!.id) }).toEqual({
      send,
      cancelResult: model.cancel(message),
    });
  }

  async function runAll() {
    const workers = await Promise.all([1, 2].map(() => harness.worker(handlers, { lease: '10s' })));
    await until(async () => (await harness.count('pending')) === 0);
    await Promise.all(workers.map((worker) => worker.stop()));
  }

  // This stores the subscriptions.
  await runAll();
  for (const round of [0, 1]) {
    for (const send of sends) if (send.number % 2 === round) await perform(send);
    await runAll();

    const [ran, log] = [model.run(), seen.log.splice(0)];
    const byNumber = (a: Send, b: Send) => a.number - b.number;
    expect(log.flatMap(([event, send]) => (event === 'end' ? send : [])).sort(byNumber)).toEqual(
      ran.toSorted(byNumber),
    );
    for (const line of new Set(ran.flatMap((send) => lineOf(send) ?? []))) {
      const inTurn = ran.filter((send) => lineOf(send) === line);
      const expected = inTurn.flatMap(({ number }) => [`start ${number}`, `end ${number}`]);
      expect(log.filter(([, send]) => lineOf(send) === line).map(([e, s]) => `${e} ${s.number}`)).toEqual(expected);
    }
    expect((await stored()).map(({ entityId, state }) => `${entityId} ${state}`).sort()).toEqual(
      model.messages.map(({ last, state }) => `${last.number} ${state}`).sort(),
    );
  }
  expect(seen.mostThrottled).toBeGreaterThan(0);
  expect(seen.mostThrottled).toBeLessThanOrEqual(CONCURRENCY);
});

test('a handler for the wrong kind of work is refused where it is declared', () => {
  const [, , , , , , { handled: flow }, , { sent: event, handled: subscription }] = SHAPES;
  expect(() => batchHandler(flow, () => {}, { size: 2 })).toThrow(flow.name);
  expect(() => batchHandler(Child, () => {}, { size: 2 })).toThrow(Child.name);
  expect(() => batchHandler(event, () => {}, { size: 2 })).toThrow('handled through a subscription');
  expect(() => workflow(subscription, () => {})).toThrow('needs what defineWorkflow() returned');
});
