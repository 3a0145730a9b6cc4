// A workflow's children may be ended or deleted by others than today's code: by the last release, or by hand.
import { defineJob, type Flow } from 'typeorm-outbox';
import { until } from '../support/harness';
import { release, releasedHost } from '../support/release-hosts';
import { Double, double, Go, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const Far = defineJob<string>('far', { stream: 'far' });
const FAR = { streams: ['default', 'far'] };

/** Gives how each of two children ended: 'done', or the name of its error. */
async function run(flow: Flow) {
  const results = await flow.map('all', Far, ['ok', 'fails'], { onFailure: 'continue' });
  return results.map((one) => (one.status === 'fulfilled' ? 'done' : one.reason.error.name));
}

/** Removes messages from the three tables that hold them, and from no other. */
function deleteByHand(...ids: string[]) {
  return t.dataSource.transaction(async (tx) => {
    for (const table of ['pending', 'outcome', 'body']) {
      await tx.query(`DELETE FROM ${t.table(table)} WHERE id IN (${ids.map((id) => `'${id}'`)})`);
    }
  });
}

describe('the parent wakes for children that the last release', () => {
  function workerOfChildren(options = {}) {
    const far = release.job(release.defineJob<string>('far', { stream: 'far' }), (what) => {
      if (what === 'fails') throw new RangeError('no');
    });
    return releasedHost(t, { consumers: { far: {} }, handlers: [far], ...FAR, ...options });
  }

  test('has run', async () => {
    const { id } = await t.begin(run, [], FAR);
    await t.waits(id, 'all');

    await workerOfChildren().drain();

    expect(await t.resultOf(id)).toEqual(['done', 'RangeError']);
  });

  test('has cancelled or deleted, which tells no parent', async () => {
    const { id } = await t.begin(run, [], FAR);
    await t.waits(id, 'all');
    const [[cancelled, deleted], old] = [await t.childrenOf(id), releasedHost(t, FAR)];

    await old.jobs('autocommit').cancel(cancelled!);
    await old.admin.delete(deleted!);

    expect(await t.resultOf(id)).toEqual(['CancelledError', 'DeletedError']);
  });

  test('has run and purged while no worker of today was up', async () => {
    const { id, worker } = await t.begin(run, [], FAR);
    await t.waits(id, 'all');
    await worker.stop();
    await workerOfChildren({ retention: { keepFor: 1, sweepInterval: 20 } }).start();
    await until(async () => (await t.count('body')) === 1);

    await t.deploy(run, [], FAR);

    expect(await t.resultOf(id)).toEqual(['done', 'RangeError']);
  });
});

test('the parent wakes for children that were deleted by hand while no worker was up', async () => {
  const { id, worker } = await t.begin(run, [], FAR);
  await t.waits(id, 'all');
  await worker.stop();
  await deleteByHand(...(await t.childrenOf(id)));

  await t.deploy(run, [], FAR);

  expect(await t.resultOf(id)).toEqual(['DeletedError', 'DeletedError']);
});

test('what a workflow that is deleted by hand leaves behind is swept away, and its children are cancelled', async () => {
  const { id, worker } = await t.begin(
    async (flow) => {
      await flow.progress({ done: 1 });
      await flow.run('done', Double, 1);
      await flow.run('open', Double, 1, { delay: '1h' });
    },
    [double],
  );
  await t.waits(id, 'open');
  await t.jobs().signal(id, Go);
  await worker.stop();
  const [done, open] = await t.childrenOf(id);
  await deleteByHand(id, done!);
  expect(Object.keys(await t.rowsBeside())).toHaveLength(5);

  await t.worker([double], { retention: { sweepInterval: 20 } });

  await t.reaches(open!, 'Cancelled');
  await until(async () => Object.keys(await t.rowsBeside()).length === 0);
});
