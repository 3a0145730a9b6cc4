import { pausedStreams } from '../../lib/storage/streams';
import { AdminWrites } from '../../lib/admin/store/writes';
import { ERROR, settlement, useStore } from '../support/store';

const kit = useStore();

describe('what a worker looks up', () => {
  it('lists the requests to cancel what this instance holds, once each', async () => {
    const [asked] = [await kit.running(), await kit.running()];
    await kit.add({});
    const [foreign] = await kit.take({}, await kit.open({ instanceId: 'two' }));
    expect(await kit.worker.cancelRequests()).toEqual([]);
    for (const { id } of [asked, asked, foreign!]) await kit.store.cancel('autocommit', id);
    expect(await kit.worker.cancelRequests()).toEqual([asked.id]);
  });

  it('lists the paused streams', async () => {
    await kit.admin.writes.pause('s');
    expect(await pausedStreams(kit.worker.connections.in('autocommit'))).toEqual(['s']);
  });

  it('knows that a primary can be written to', async () => {
    expect(await kit.admin.reads.isReadOnly()).toBe(false);
  });
});

test("an operator's cancel does not keep a retry from a Failed message that it passes over", async () => {
  const claim = await kit.running();
  await kit.worker.settle([settlement(claim, { state: 'Failed', error: ERROR })]);
  const { connections } = kit.store;
  const retriesBeforeCommit = new AdminWrites({
    in: (session) => connections.in(session),
    transaction: (work) =>
      connections.transaction(async (connection) => {
        const result = await work(connection);
        await kit.admin.writes.retry([claim.id], ['Failed']);
        return result;
      }),
  });
  expect(await retriesBeforeCommit.cancel([claim.id], ['Failed'])).toEqual([]);
  expect(await kit.row(claim.id)).toMatchObject({ state: 'New' });
});
