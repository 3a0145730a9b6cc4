// A cancel or a deletion reaches the other end of a family through the request that its own transaction writes.
import { until } from '../support/harness';
import { intercept } from '../support/worker-seam';
import { Double, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();

// The repair would find all of these too, but late.
beforeEach(() => intercept('task', async (proceed, { name }) => name !== 'repair the waits of workflows' && proceed()));

/** Starts a workflow whose only child no worker handles. */
async function beginFamily() {
  const { id: parent } = await t.begin((flow) => flow.run('child', Double, 1).catch(({ error }) => error.name));
  await t.waits(parent, 'child');
  return { parent, child: (await t.childrenOf(parent))[0]! };
}

const noRequestIsLeft = () => until(async () => (await t.count('workflow_check')) === 0, 'the requests to be served');

test('a parent hears that its child was cancelled', async () => {
  const { parent, child } = await beginFamily();

  await t.jobs().cancel(child);

  expect(await t.resultOf(parent)).toBe('CancelledError');
  await noRequestIsLeft();
});

test('a parent hears that its child was deleted', async () => {
  const { parent, child } = await beginFamily();

  await t.admin().delete([child]);

  expect(await t.resultOf(parent)).toBe('DeletedError');
  await noRequestIsLeft();
});

test.each(['cancel', 'delete'] as const)(
  'a child is cancelled when an operator chooses to %s its parent',
  async (action) => {
    const { parent, child } = await beginFamily();

    await t.admin()[action]([parent]);

    expect(await t.reaches(child, 'Cancelled')).toMatchObject({ attempts: 0 });
    await noRequestIsLeft();
  },
);

test('a cancel that rolls back leaves no request', async () => {
  const { child } = await beginFamily();
  await noRequestIsLeft();
  const runner = t.dataSource.createQueryRunner();
  t.onCleanup(() => runner.release());
  await runner.startTransaction();

  await t.host().jobs(runner).cancel(child);
  await runner.rollbackTransaction();

  expect({ requests: await t.count('workflow_check'), state: (await t.get(child))!.state }).toEqual({
    requests: 0,
    state: 'New',
  });
});
