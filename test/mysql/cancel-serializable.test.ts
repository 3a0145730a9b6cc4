import { defineMessage } from 'typeorm-outbox';
import { Double, double, useWorkflows } from '../database/fixtures/workflow-kit';

const t = useWorkflows();

test('a cancel in an open SERIALIZABLE transaction does not keep workflows from writing steps and children', async () => {
  const id = await t.host().queue('autocommit').enqueue(defineMessage<null>('unrelated'), null);
  const runner = t.dataSource.createQueryRunner();
  await runner.startTransaction('SERIALIZABLE');
  t.onCleanup(() => runner.rollbackTransaction().finally(() => runner.release()));
  await t.host().queue(runner).cancel(id);

  const { id: parent } = await t.begin((flow) => flow.run('child', Double, 21), [double]);

  expect(await t.resultOf(parent)).toBe(42);
});
