// Two releases may not agree on how a throttle is counted or a workflow is replayed, so they never share such a type.
import * as today from 'typeorm-outbox';
import { gate, useHarness } from '../support/harness';
import { release, releasedHost } from '../support/release-hosts';

const harness = useHarness();
const consumers = { default: { maxConcurrentHandlers: 1 } };

function application(outbox: typeof today, ran: (type: string) => unknown) {
  const Call = outbox.defineJob('call', { throttle: outbox.defineThrottle('partner', { concurrency: 5 }) });
  const Saga = outbox.defineWorkflow('saga');
  const Plain = outbox.defineJob('plain');
  const handlers = [
    outbox.job(Call, () => ran('call')),
    outbox.workflow(Saga, (_, flow) => flow.step('only', async () => void (await ran('saga')))),
    outbox.job(Plain, () => ran('plain')),
  ];
  return { types: [Call, Saga, Plain], handlers };
}

/** A live worker of the last release whose only slot is taken, so that it runs nothing more. */
async function busyOlderWorker() {
  const [started, released] = [gate(), gate()];
  const { types, handlers } = application(release, () => (started.open(), released.opened));
  const older = releasedHost(harness, { consumers, handlers });
  await older.start();
  await older.jobs('autocommit').schedule(types[2]!);
  await started.opened;
  return { stop: () => Promise.all([older.stop(), released.open()]) };
}

test('throttled types and workflows are left to a live worker of an older version, until it stops', async () => {
  const older = await busyOlderWorker();
  const ran: string[] = [];
  const { types, handlers } = application(today, (type) => void ran.push(type));
  const worker = await harness.worker(handlers, { consumers });
  const ids = [];
  for (const type of types) ids.push(await worker.jobs('autocommit').schedule(type));

  await worker.drain();
  expect(ran).toEqual(['plain']);
  expect(worker.logs).toContainEqual(expect.stringMatching(/'saga' is left to the workers of an earlier release/));

  await older.stop();
  for (const id of ids) await harness.reaches(id, 'Succeeded');
  expect(ran.sort()).toEqual(['call', 'plain', 'saga']);
});

test('an older worker that consumes only other streams holds nothing up', async () => {
  const { handlers: olderHandlers } = application(release, () => {});
  await releasedHost(harness, { streams: ['mail'], consumers: { mail: {} }, handlers: olderHandlers }).start();
  const ran: string[] = [];
  const { types, handlers } = application(today, (type) => void ran.push(type));
  const worker = harness.host({ consumers, handlers });
  for (const type of types) await worker.jobs('autocommit').schedule(type);
  await worker.drain();
  expect(ran.sort()).toEqual(['call', 'plain', 'saga']);
});
