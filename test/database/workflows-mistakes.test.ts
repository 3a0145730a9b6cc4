import { defineJob, defineMessage, defineSignal, defineWorkflow, job, workflow, type Flow } from 'typeorm-outbox';
import { z } from 'zod';
import { gate } from '../support/harness';
import { Approved, Double, double, Go, Main, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const nothing = () => {};

type Case = [string, (flow: Flow) => Promise<unknown>, RegExp];

test.each<Case>([
  [
    'a name used twice',
    (flow) => flow.step('a', nothing).then(() => flow.sleep('a', 1)),
    /^The step 'a' of 'main' is used twice/,
  ],
  [
    'a step inside a step',
    (flow) => flow.step('outer', () => Promise.resolve().then(() => flow.step('inner', nothing))),
    /^The step 'inner' of 'main' was begun inside the step 'outer'/,
  ],
  ['a name that is too long', (flow) => flow.step('x'.repeat(201), nothing), /^The name of a step of 'main'.*200/],
  ['no name', (flow) => flow.step(nothing as never, undefined as never), /^The name of a step of 'main'/],
  ['no function', (flow) => flow.step('a', Promise.resolve() as never), /^Bad step 'a' of 'main': it needs a function/],
  ['an unknown option', (flow) => flow.step('a', nothing, { retries: 3 } as never), /^Bad step 'a'.*retries/],
  ['a bad duration', (flow) => flow.sleep('a', 'soon'), /^Bad step 'a'.*soon/],
  ['months to sleep', (flow) => flow.sleep('a', '6M'), /^Bad step 'a'.*minutes, not months/],
  [
    'months to wait',
    (flow) => flow.waitFor('a', defineSignal('s'), { timeout: '6M' }),
    /^Bad step 'a'.*minutes, not months/,
  ],
  ['a job for a signal', (flow) => flow.waitFor('a', Double as never), /^Bad step 'a'.*takes a signal definition/],
  [
    'a message for a child',
    (flow) => flow.run('a', defineMessage('m') as never, 1),
    /^Bad step 'a'.*takes a job definition/,
  ],
  ['a key for a child', (flow) => flow.run('a', Double, 1, { key: 'k' } as never), /^Bad step 'a'.*key/],
  [
    'a bad item, however late',
    (flow) => flow.map('a', Double, [...Array(2000).fill(1), 'two']),
    /^Bad step 'a' of 'main', item 2000: /,
  ],
  [
    'too many children',
    (flow) => flow.map('a', Double, Array(100_001).fill(1)),
    /^Bad step 'a'.*100001 items are over the limit of 100000 children/,
  ],
])('%s fails the workflow at once, names the step, and cannot be caught', async (_, run, message) => {
  const caught = jest.fn();
  const { id } = await t.begin((flow) => run(flow).catch(caught), [double]);

  expect(await t.reaches(id, 'Failed')).toMatchObject({
    attempts: 1,
    error: { message: expect.stringMatching(message) },
  });
  expect(await t.count('body')).toBe(1);
  expect(caught).not.toHaveBeenCalled();
});

test('the step after the 10,000th fails the workflow', async () => {
  const { id } = await t.begin((flow) =>
    Promise.all(Array.from({ length: 10_001 }, (_, n) => flow.sleep(`${n + 1}`, '1h'))),
  );

  expect(await t.admin().waitFor(id)).toBe('Failed');
  const [failed] = (await t.admin().list({ state: 'Failed' })).messages;
  expect(failed!.error!.message).toMatch(/^The step '10001' of 'main' is over the limit of 10000 steps/);
});

test.each([
  ['is too long', 'x'.repeat(2000), 'result is over maxPayloadBytes (1000 bytes)'],
  ['holds a bigint', { n: 1n }, 'result.n is a BigInt'],
  ['is a Map', new Map(), 'result is of type Map'],
])('a step whose result %s fails with no further attempt', async (_, value, problem) => {
  const run = jest.fn(() => value);
  const { id } = await t.begin((flow) => flow.step('load', run), [], { maxPayloadBytes: 1000 });

  expect((await t.reaches(id, 'Failed')).error!.message).toContain(`Bad result of the step 'load': ${problem}`);
  expect(run).toHaveBeenCalledTimes(1);
});

test('any other error that escapes fails the workflow with no further attempt', async () => {
  const { id } = await t.begin((flow) => flow.step('a', nothing).then(() => Promise.reject(new TypeError('a bug'))));
  expect(await t.reaches(id, 'Failed')).toMatchObject({ attempts: 1, error: { name: 'TypeError' } });
});

test('flow is refused after the function has returned', async () => {
  const [kept, run] = [gate<Flow>(), jest.fn()];
  await t.outcomeOf(kept.open);

  await expect((await kept.opened).step('late', run)).rejects.toThrow(
    "flow was used for the step 'late' after the function of 'main' had returned",
  );
  expect(run).not.toHaveBeenCalled();
});

test('a step whose kind has changed between deploys fails the workflow, until the deploy is undone', async () => {
  const old = (flow: Flow) => flow.step('pay', () => 1).then(() => flow.waitFor('go', Go));
  const { id, worker } = await t.begin(old);
  await t.waits(id, 'go');
  await worker.stop();
  const changed = await t.deploy((flow) => flow.run('pay', Double, 1));
  await t.jobs().signal(id, Go);

  expect((await t.reaches(id, 'Failed')).error!.message).toContain(
    "The step 'pay' of 'main' was stored by flow.step(), and is now a flow.run()",
  );
  await changed.stop();
  await t.deploy(old);
  await t.admin().retry(id);
  await t.reaches(id, 'Succeeded');
});

test('a signal that fails its schema is refused at the sender, or else fails the step, and a retry waits for the next', async () => {
  const { id } = await t.begin((flow) => flow.waitFor('approval', Approved));
  await expect(t.jobs().signal(id, Approved, { by: 7 } as never)).rejects.toThrow(
    /^Cannot send the signal 'approved': .*by/,
  );

  await t.jobs().signal(id, defineSignal('approved', { schema: z.number() }), 7);

  expect((await t.reaches(id, 'Failed')).error!.message).toContain(
    "The signal 'approved' for the step 'approval' does not pass its schema",
  );
  await t.admin().retry(id);
  await t.waits(id, 'approval');
  await t.jobs().signal(id, Approved, { by: 'finance' });
  expect(await t.resultOf(id)).toEqual({ by: 'finance' });
});

test("a child that would wait behind its own workflow's ordering key is refused", async () => {
  await t.deploy(
    async (flow) => {
      await flow.run('beside', Double, 1, { orderingKey: 'another' });
      await flow.run('behind', Double, 1, { orderingKey: 'account' });
    },
    [double],
  );
  const id = await t.jobs().schedule(Main, undefined, { orderingKey: 'account' });

  await expect(t.resultOf(id)).rejects.toMatchObject({
    error: { message: expect.stringMatching(/^Bad step 'behind' of 'main': .*orderingKey/) },
  });
});

test.each([
  [() => job(Main as never, nothing), "'main' is a workflow. Run it with @Workflow or workflow()."],
  [() => workflow(defineJob('j') as never, nothing), 'Run a job with @Job or job().'],
  [() => workflow(Main, nothing, { transactional: true } as never), 'cannot be transactional as a whole'],
  [() => defineWorkflow('w', { steps: 1 } as never), 'steps'],
  [() => defineSignal(''), 'The name of a signal'],
])('a wrong declaration is refused at once: %s', (declare, message) => expect(declare).toThrow(message));
