import { defineMessage, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';

const harness = useHarness();
const Stuck = defineMessage<number>('stuck');
const Other = defineMessage<number>('other');

/** Makes the database refuse every outcome of a Stuck message, until the returned function is called. */
async function refuseOutcomes() {
  const alter = (change: string) => harness.dataSource.query(`ALTER TABLE ${harness.table('outcome')} ${change}`);
  await alter(`ADD CONSTRAINT refuse_stuck CHECK (type <> 'stuck')`);
  let dropped: Promise<unknown> | undefined;
  const allow = () => (dropped ??= alter('DROP CONSTRAINT refuse_stuck'));
  harness.onCleanup(allow);
  return allow;
}

test('a result that cannot be written is reported and tried again, while other messages go on', async () => {
  const allow = await refuseOutcomes();
  const queue = harness.host().queue('autocommit');
  const stuck = await queue.enqueue(Stuck, 0);
  const neighbours = await queue.enqueueMany(Other, [{ payload: 1 }, { payload: 2 }]);
  const run = jest.fn();
  const worker = await harness.worker([handler(Stuck, run), handler(Other, () => undefined)]);

  for (const id of neighbours) await harness.reaches(id, 'Succeeded');
  await until(() => worker.events.filter(({ type }) => type === 'error').length >= 4);
  await harness.reaches(await queue.enqueue(Other, 3), 'Succeeded');
  expect(await harness.get(stuck)).toMatchObject({ state: 'InProgress' });
  await allow();

  expect(await harness.reaches(stuck, 'Succeeded')).toMatchObject({ attempts: 1 });
  expect(run).toHaveBeenCalledTimes(1);
  expect(worker.logs).toEqual([expect.stringMatching(/Could not record the results of messages: .*refuse_stuck/)]);
});

test("a transactional handler's acknowledgement that cannot be written takes its writes with it", async () => {
  const allow = await refuseOutcomes();
  const id = await harness.host().queue('autocommit').enqueue(Stuck, 0);
  const enqueueOther = handler(
    Stuck,
    async (_, context) => {
      if (context.attempt > 1) await allow();
      await context.queue.enqueue(Other, context.attempt);
    },
    { transactional: true },
  );
  const worker = await harness.worker([enqueueOther]);

  expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 2 });
  expect(await harness.count('body', `type = 'other'`)).toBe(1);
  expect(worker.events.find(({ type }) => type === 'retrying')).toMatchObject({
    error: { message: expect.stringContaining('refuse_stuck') },
  });
});
