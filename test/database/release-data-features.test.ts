// What the features of release 0.2.0 stored opens, whole, in today's code: idempotency keys, events, throttles, results
// and workflows in flight.
import type * as today from 'typeorm-outbox';
import { z } from 'zod';
import { useHarness } from '../support/harness';
import { fail, testStoredData, type Cases } from './fixtures/release-data-kit';

type Api = typeof today;

const harness = useHarness();
const cases: Cases = {};

cases['an idempotency key holds until its window ends, also when its message has finished or is gone'] = {
  async store({ admin, queue, work, handler, Note }) {
    const send = (idempotencyKey: string) => queue.enqueue(Note, '', { idempotencyKey, idempotencyWindow: '2d' });
    const [finished, gone] = [await send('finished'), await send('gone')];
    await work([handler(Note, () => {})]);
    await admin.delete(gone);
    return { finished, gone, waiting: await send('waiting') };
  },
  async open({ kit, queue, Note }, ids: Record<string, string>) {
    const items = Object.keys(ids).map((idempotencyKey) => ({ payload: 'repeat', idempotencyKey }));
    for (const { idempotencyKey } of items) {
      expect(await queue.enqueue(Note, 'repeat', { idempotencyKey })).toBe(ids[idempotencyKey]);
    }
    await kit.skip('47h');
    expect(await queue.enqueueMany(Note, items)).toEqual(Object.values(ids));
    await kit.skip('2h');
    expect(new Set([...(await queue.enqueueMany(Note, items)), ...Object.values(ids)]).size).toBe(6);
  },
};

cases["a tenant's idempotency key still matches for that tenant, and for no other"] = {
  store: async ({ queue, Note }) => ({
    acme: await queue.enqueue(Note, '', { idempotencyKey: 'a', tenantId: 'acme' }),
    nobody: await queue.enqueue(Note, '', { idempotencyKey: 'n' }),
  }),
  async open({ admin, queue, Note }, { acme, nobody }) {
    const send = (idempotencyKey: string, tenantId?: string) => queue.enqueue(Note, '', { idempotencyKey, tenantId });
    const sendAll = async () => [
      await send('a', 'acme'),
      await send('n'),
      await send('a', 'globex'),
      await send('a'),
      await send('n', 'acme'),
    ];
    const ids = await sendAll();
    expect(ids.slice(0, 2)).toEqual([acme, nobody]);
    expect(new Set(ids).size).toBe(5);
    expect(await sendAll()).toEqual(ids);
    expect(await admin.count({ type: 'note' })).toBe(5);
  },
};

/** An event, and subscribers that record what they get. */
function eventsOf({ defineEvent, handler }: Api) {
  const Placed = defineEvent<number>('placed');
  const got: string[] = [];
  const subscriber = (name: string, stream = 'default') =>
    handler(Placed.subscription(name, { stream }), ({ payload, tenantId }) =>
      got.push(`${name} ${payload} ${tenantId}`),
    );
  return { Placed, got, subscriber };
}

cases['subscriptions get their undelivered events in order, and new ones while their workers are down'] = {
  async store(old) {
    const { Placed, subscriber } = eventsOf(old);
    await old.work([subscriber('search'), subscriber('mail', 'mail')]);
    for (const n of [1, 2]) await old.queue.publish(Placed, n, { orderingKey: 'k', tenantId: 't' });
    await old.work([subscriber('search')]);
    return old.queue.publish(Placed, 9, { delay: '1d', tenantId: 't', idempotencyKey: 'late' });
  },
  async open(now, late) {
    const { Placed, got, subscriber } = eventsOf(now);
    const handlers = [subscriber('search'), subscriber('mail', 'mail')];
    await now.queue.publish(Placed, 3, { orderingKey: 'k', tenantId: 't' });
    expect(await now.queue.publish(Placed, 9, { tenantId: 't', idempotencyKey: 'late' })).toBe(late);
    await now.work(handlers);
    expect(got.filter((line) => line.startsWith('mail'))).toEqual(['mail 1 t', 'mail 2 t', 'mail 3 t']);
    expect(got.filter((line) => line.startsWith('search'))).toEqual(['search 3 t']);
    await now.work(handlers, '25h');
    expect(got.slice(4).sort()).toEqual(['mail 9 t', 'search 9 t']);
  },
};

cases['kept events are replayed to a new subscriber, and not to one that has had them'] = {
  async store(old) {
    const { Placed, subscriber } = eventsOf(old);
    await old.work([subscriber('search')]);
    await old.queue.publish(Placed, 1, { tenantId: 't' });
    await old.work([subscriber('search')]);
  },
  async open(now) {
    const { got, subscriber } = eventsOf(now);
    const handlers = [subscriber('search'), subscriber('audit')];
    const worker = now.host({ handlers });
    await worker.start();
    expect(await now.admin.subscriptions.replay('placed/search')).toBe(0);
    expect(await now.admin.subscriptions.replay('placed/audit')).toBe(1);
    await worker.drain();
    expect(got).toEqual(['audit 1 t']);
  },
};

/** A throttled type whose payloads, such as 'a1', begin with their group. */
function throttledOf({ defineMessage, defineThrottle, handler }: Api, limits: today.ThrottleOptions) {
  const Call = defineMessage<string>('call', { throttle: defineThrottle('partner', limits) });
  const started: string[] = [];
  const handlers = [handler(Call, ({ payload }) => started.push(payload))];
  const items = (...payloads: string[]) => payloads.map((payload) => ({ payload, group: payload[0] }));
  return { Call, started, handlers, items };
}

const HOURLY = { rate: { max: 3, per: '1h' }, perGroup: { rate: { max: 2, per: '1h' } } };

cases["the starts that a throttle's rates have counted still count"] = {
  async store(old) {
    const { Call, started, handlers, items } = throttledOf(old, HOURLY);
    await old.queue.enqueueMany(Call, items('a1', 'a2', 'a3'));
    await old.work(handlers);
    expect(started).toEqual(['a1', 'a2']);
  },
  async open(now) {
    const { Call, started, handlers, items } = throttledOf(now, HOURLY);
    await now.work(handlers);
    expect(started).toEqual([]);
    await now.queue.enqueueMany(Call, items('b1', 'b2'));
    await now.work(handlers);
    expect(started).toEqual(['b1']);
    await now.work(handlers, '61m');
    expect(started.sort()).toEqual(['a3', 'b1', 'b2']);
  },
};

cases["a throttle's overrides still bind, until they are reset"] = {
  async store(old) {
    const { Call, handlers, items } = throttledOf(old, {});
    const worker = old.host({ handlers });
    await worker.start();
    await old.admin.throttles.set('partner', { rate: { max: 3, per: '1h' } });
    await old.admin.throttles.set('partner', { rate: { max: 1, per: '1h' } }, { group: 'a' });
    await worker.stop();
    await old.queue.enqueueMany(Call, items('a1', 'a2', 'b1', 'b2', 'b3'));
  },
  async open(now) {
    const { started, handlers } = throttledOf(now, {});
    await now.work(handlers);
    expect(started.toSorted()).toEqual(['a1', 'b1', 'b2']);
    await now.admin.throttles.reset('partner');
    await now.work(handlers);
    expect(started.slice(3)).toEqual(['b3']);
    await now.admin.throttles.reset('partner', { group: 'a' });
    await now.work(handlers);
    expect(started.slice(4)).toEqual(['a2']);
  },
};

cases["a hold on a throttle's group lasts to its end"] = {
  async store(old) {
    const { Call, items } = throttledOf(old, {});
    await old.queue.enqueueMany(Call, items('a1'));
    await old.work([old.handler(Call, (_, { snooze }) => snooze('1h', { hold: 'group' }))]);
  },
  async open(now) {
    const { Call, started, handlers, items } = throttledOf(now, {});
    await now.queue.enqueueMany(Call, items('a2', 'b1'));
    await now.work(handlers);
    expect(started).toEqual(['b1']);
    await now.work(handlers, '61m');
    expect(started.sort()).toEqual(['a1', 'a2', 'b1']);
  },
};

/** The definitions of the workflows' cases. `ran` lists the steps and children that this side has run. */
function workflowsOf({ defineJob, defineSignal, defineWorkflow, job, workflow }: Api) {
  const Main = defineWorkflow('main', { result: z.any() });
  const Double = defineJob('double', { schema: z.number(), result: z.number() });
  const ran: string[] = [];
  return {
    Main,
    Double,
    Go: defineSignal<string>('go'),
    ran,
    double: job(Double, (n) => (ran.push(`double ${n}`), n * 2)),
    main: (run: (flow: today.Flow) => unknown) => workflow(Main, (_, flow) => run(flow)),
    step: (flow: today.Flow, name: string) => flow.step(name, () => (ran.push(name), `did ${name}`)),
  };
}
type Workflows = ReturnType<typeof workflowsOf>;

cases["a job's result and progress can be read"] = {
  async store(old) {
    const { Double } = workflowsOf(old);
    const id = await old.jobs.schedule(Double, 4);
    await old.work([old.job(Double, async (n, { progress }) => (await progress({ done: 1 }), n * 2))]);
    return id;
  },
  async open(now, id) {
    expect(await now.host().resultOf(workflowsOf(now).Double, id)).toBe(8);
  },
};

const sleeps = ({ main, step }: Workflows) =>
  main(async (flow) => [await step(flow, 'before'), await flow.sleep('rest', '2h'), await step(flow, 'after')].join());

cases['a sleeping workflow wakes when it was due, and repeats no step'] = {
  async store(old) {
    const flows = workflowsOf(old);
    const id = await old.jobs.schedule(flows.Main);
    await old.work([sleeps(flows)], '1h');
    return id;
  },
  async open(now, id) {
    const flows = workflowsOf(now);
    await now.work([sleeps(flows)], '50m');
    expect(flows.ran).toEqual([]);
    await now.work([sleeps(flows)], '11m');
    expect(flows.ran).toEqual(['after']);
    expect(await now.host().resultOf(flows.Main, id)).toBe('did before,,did after');
  },
};

const waits = ({ main, Go }: Workflows) =>
  main(async (flow) => [
    await flow.waitFor('first', Go),
    (await flow.waitFor('second', Go, { timeout: '1d' })) ?? 'timed out',
  ]);

cases['a workflow that waits for a signal gets one by its id or its entity, or else times out'] = {
  async store(old) {
    const flows = workflowsOf(old);
    const ids: string[] = [];
    for (const entityId of [1, 2, 3])
      ids.push(await old.jobs.schedule(flows.Main, undefined, { entityId, tenantId: 't' }));
    for (const id of ids) await old.jobs.signal(id, flows.Go, 'old');
    await old.work([waits(flows)]);
    return ids;
  },
  async open(now, ids: string[]) {
    const flows = workflowsOf(now);
    const { Main, Go } = flows;
    expect(await now.jobs.signal(ids[0]!, Go, 'by id')).toBe(1);
    expect(await now.withTenant('t', () => now.jobs.signal({ workflow: Main, entityId: 2 }, Go, 'by entity'))).toBe(1);
    await now.work([waits(flows)], '25h');
    expect(await Promise.all(ids.map((id) => now.host().resultOf(Main, id)))).toEqual([
      ['old', 'by id'],
      ['old', 'by entity'],
      ['old', 'timed out'],
    ]);
  },
};

const readsLate = ({ main, Go }: Workflows) =>
  main(async (flow) => {
    await flow.sleep('rest', '1h');
    return [await flow.waitFor('1', Go), await flow.waitFor('2', Go), await flow.waitFor('3', Go)];
  });

cases['signals that a workflow has yet to read are received once, in order, and before newer ones'] = {
  async store(old) {
    const flows = workflowsOf(old);
    const id = await old.jobs.schedule(flows.Main);
    await old.jobs.signal(id, flows.Go, 'before its start');
    await old.work([readsLate(flows)]);
    await old.jobs.signal(id, flows.Go, 'in its sleep');
    return id;
  },
  async open(now, id) {
    const flows = workflowsOf(now);
    await now.jobs.signal(id, flows.Go, 'new');
    await now.work([readsLate(flows)], '61m');
    expect(await now.host().resultOf(flows.Main, id)).toEqual(['before its start', 'in its sleep', 'new']);
  },
};

const races = ({ main, Go }: Workflows) =>
  main(async (flow) => {
    const winner = await Promise.race([flow.waitFor('go', Go), flow.sleep('deadline', '1h').then(() => 'the sleep')]);
    await flow.sleep('rest', '1d');
    return winner;
  });

cases['a race that has been decided comes out the same'] = {
  async store(old) {
    const flows = workflowsOf(old);
    const ids = [await old.jobs.schedule(flows.Main), await old.jobs.schedule(flows.Main)];
    await old.work([races(flows)]);
    await old.jobs.signal(ids[0]!, flows.Go, 'the signal');
    await old.work([races(flows)], '2h');
    await old.jobs.signal(ids[1]!, flows.Go, 'too late');
    await old.work([races(flows)]);
    return ids;
  },
  async open(now, ids: string[]) {
    const flows = workflowsOf(now);
    await now.work([races(flows)], '2d');
    expect(await Promise.all(ids.map((id) => now.host().resultOf(flows.Main, id)))).toEqual([
      'the signal',
      'the sleep',
    ]);
  },
};

const maps = ({ main, Double }: Workflows) => main((flow) => flow.map('all', Double, [1, 2, 3]));

/** Leaves a workflow of which one child has succeeded, and two wait for an hour. */
const storeOpenChildren: Cases[string]['store'] = async (old) => {
  const flows = workflowsOf(old);
  const id = await old.jobs.schedule(flows.Main);
  await old.work([maps(flows), old.job(flows.Double, (n, { snooze }) => (n === 2 ? 4 : snooze('1h')))]);
  return id;
};

cases['a workflow gets the results of its finished children and of its open ones, which run once'] = {
  store: storeOpenChildren,
  async open(now, id) {
    const flows = workflowsOf(now);
    await now.work([maps(flows), flows.double], '61m');
    expect(flows.ran.sort()).toEqual(['double 1', 'double 3']);
    expect(await now.host().resultOf(flows.Main, id)).toEqual([2, 4, 6]);
    expect(await now.admin.count({ type: 'double' })).toBe(3);
  },
};

cases['the cancel of a workflow reaches its open children'] = {
  store: storeOpenChildren,
  async open(now, id) {
    const flows = workflowsOf(now);
    await now.jobs.cancel(id);
    await now.work([maps(flows), flows.double]);
    await now.work([maps(flows), flows.double], '61m');
    expect(flows.ran).toEqual([]);
    expect(await now.admin.count({ type: 'double', state: 'Cancelled' })).toBe(2);
  },
};

const ships = ({ main, step, Double }: Workflows, ship: () => unknown) =>
  main(async (flow) => [
    await step(flow, 'charge'),
    await flow.run('child', Double, 1),
    await flow.step('ship', ship, { retry: { maxAttempts: 1 } }),
  ]);

cases['a workflow that has Failed in a step resumes there when it is retried'] = {
  async store(old) {
    const flows = workflowsOf(old);
    const id = await old.jobs.schedule(flows.Main);
    await old.work([ships(flows, fail('no courier')), flows.double]);
    return id;
  },
  async open(now, id) {
    const flows = workflowsOf(now);
    expect(await now.admin.get(id)).toMatchObject({ state: 'Failed' });
    expect(await now.admin.retry(id)).toMatchObject({ changed: 1 });
    await now.work([ships(flows, () => 'shipped'), flows.double]);
    expect(await now.host().resultOf(flows.Main, id)).toEqual(['did charge', 2, 'shipped']);
    expect(flows.ran).toEqual([]);
  },
};

cases['a workflow that has Failed with its child runs that child once more when it is retried'] = {
  async store(old) {
    const flows = workflowsOf(old);
    const id = await old.jobs.schedule(flows.Main);
    await old.work([ships(flows, () => 'shipped'), old.job(flows.Double, fail('no'))]);
    return id;
  },
  async open(now, id) {
    const flows = workflowsOf(now);
    expect(await now.admin.retry(id)).toMatchObject({ changed: 1 });
    await now.work([ships(flows, () => 'shipped'), flows.double]);
    expect(await now.host().resultOf(flows.Main, id)).toEqual(['did charge', 2, 'shipped']);
    expect(flows.ran).toEqual(['double 1']);
  },
};

testStoredData(harness, 2, cases);
