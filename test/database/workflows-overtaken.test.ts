// A function can go on without a step or a child, and undo earlier work. No retry may then run what it has left behind.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineJob, job, workflow, type Flow } from 'typeorm-outbox';
import { z } from 'zod';
import { until } from '../support/harness';
import { Main, ONCE, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const Task = defineJob('task', { schema: z.string(), result: z.string() });
const streams = ['default', 'warehouse'];
let broken: string[];
let done: string[];
beforeEach(() => ([broken, done] = [[], []]));
function work(name: string): string {
  if (broken.includes(name)) throw new Error(`${name} is broken`);
  done.push(name);
  return name;
}
const step = (flow: Flow, name: string) => flow.step(name, () => work(name), ONCE);
const drainer = (run: (flow: Flow) => unknown) => () =>
  t
    .host({ streams, consumers: { default: {} }, handlers: [workflow(Main, (_, flow) => run(flow)), job(Task, work)] })
    .drain();

test('retrying a failed refund does not revive the child that the workflow has called off', async () => {
  const drain = drainer(async (flow) => {
    await step(flow, 'charge');
    const shipped = await Promise.race([
      flow.run('ship', Task, 'ship', { stream: 'warehouse' }),
      flow.sleep('limit', 0),
    ]);
    if (shipped) return 'shipped';
    await flow.step('call off', () => t.host().queue('autocommit').cancelAll({ type: Task }));
    return step(flow, 'refund');
  });
  broken = ['refund'];
  const id = await t.jobs().schedule(Main);
  await drain();
  const [child] = await t.childrenOf(id);
  expect({ parent: (await t.get(id))!.state, child: (await t.get(child!))!.state }).toEqual({
    parent: 'Failed',
    child: 'Cancelled',
  });
  broken = [];
  await t.admin().retry(id);
  await drain();
  await t.host({ streams, consumers: { warehouse: {} }, handlers: [job(Task, work)] }).drain();
  expect({ state: (await t.get(id))!.state, done }).toEqual({ state: 'Succeeded', done: ['charge', 'refund'] });
});

test.each(['parent', 'filter'])('a sibling child is not revived after the refund (%s)', async (how) => {
  const drain = drainer(async (flow) => {
    await step(flow, 'charge');
    try {
      await Promise.all([step(flow, 'invoice'), flow.run('ship', Task, 'ship', { stream: 'warehouse' })]);
    } catch {
      await step(flow, 'refund');
      throw new Error('The order was rolled back.');
    }
  });
  const warehouse = () => t.host({ streams, consumers: { warehouse: {} }, handlers: [job(Task, work)] }).drain();
  broken = ['invoice', 'ship'];
  const id = await t.jobs().schedule(Main);
  await drain();
  await warehouse();
  broken = [];
  await t.admin().retry(how === 'parent' ? id : { state: 'Failed' });
  await drain();
  await warehouse();
  expect({ state: (await t.get(id))!.state, done }).toEqual({ state: 'Failed', done: ['charge', 'refund'] });
});

test('a child that lost a race is not retried after its parent has refunded and succeeded', async () => {
  const drain = drainer(async (flow) => {
    const shipping = flow.run('ship', Task, 'ship', { stream: 'warehouse' });
    if (!(await Promise.race([shipping, flow.sleep('limit', 20)]))) await step(flow, 'refund');
  });
  const id = await t.jobs().schedule(Main);
  await until(async () => (await drain(), (await t.get(id))!.state === 'Succeeded'));
  broken = ['ship'];
  await t.host({ streams, consumers: { warehouse: {} }, handlers: [job(Task, work)] }).drain();

  expect(await t.admin().retry({ state: 'Failed' })).toMatchObject({
    changed: 0,
    reasons: [{ code: 'parentMovedOn' }],
  });
});

test('a second retry revives a child that the function went on without, and does need', async () => {
  const drain = drainer(async (flow) => {
    const shipping = flow.run('ship', Task, 'ship', { stream: 'warehouse' });
    await flow.step('wait', () => sleep(5));
    await step(flow, 'invoice');
    await shipping;
  });
  const warehouse = () => t.host({ streams, consumers: { warehouse: {} }, handlers: [job(Task, work)] }).drain();
  broken = ['invoice', 'ship'];
  const id = await t.jobs().schedule(Main);
  await drain().then(warehouse);

  broken = [];
  await t.admin().retry(id).then(drain).then(warehouse);
  expect(done).toEqual(['invoice']);
  await t.admin().retry(id).then(drain).then(warehouse).then(drain);
  expect({ state: (await t.get(id))!.state, done }).toEqual({ state: 'Succeeded', done: ['invoice', 'ship'] });
});
