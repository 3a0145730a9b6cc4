import { defineJob, defineWorkflow, job, workflow } from 'typeorm-outbox';
import { useHarness } from '../support/harness';
import { createRole, GRANTS } from './fixtures/roles';

const t = useHarness();
const Export = defineJob<string>('export');
const All = defineWorkflow<string>('all');

/** Runs a workflow of user 7 whose child has the user's data, and names another user. */
async function runWorkflowWithChild() {
  const all = workflow(All, (text, flow) => flow.run('export', Export, text, { userId: 'operator' }));
  const worker = await t.worker([all, job(Export, () => {})]);
  await t.reaches(await worker.jobs('autocommit').schedule(All, 'secret', { userId: 7 }), 'Succeeded');
  await worker.stop();
}

test("erase by a role with a worker's grants removes a workflow and its child", async () => {
  await runWorkflowWithChild();
  const { dataSource } = await createRole(t, t.schema, GRANTS.worker);

  expect(await t.host({ dataSource }).admin.erase({ userId: 7 })).toEqual({ erased: 2, remaining: 0 });
});

test.each(['SELECT ON workflow_child', 'DELETE ON workflow_step'])(
  'erase by a role that lacks %s fails, and erases all once it is granted',
  async (grant) => {
    await runWorkflowWithChild();
    const { role, dataSource } = await createRole(t, t.schema, GRANTS.worker);
    const privilege = grant.replace(/\w+$/, t.table);
    await t.dataSource.query(`REVOKE ${privilege} FROM ${role}`);
    const { admin } = t.host({ dataSource });

    await expect(admin.erase({ userId: 7 })).rejects.toThrow(/permission denied/);

    await t.dataSource.query(`GRANT ${privilege} TO ${role}`);
    expect(await admin.erase({ userId: 7 })).toMatchObject({ remaining: 0 });
    expect(await t.count('body')).toBe(0);
  },
);

test('erase by a role that may not read the table of events reports no success while a child is left', async () => {
  await runWorkflowWithChild();
  const { role, dataSource } = await createRole(t, t.schema, GRANTS.worker);
  await t.dataSource.query(`REVOKE SELECT ON ${t.table('event')} FROM ${role}`);

  const erasing = t.host({ dataSource }).admin.erase({ userId: 7 });
  const reportsSuccess = await erasing.then(
    ({ remaining }) => remaining === 0,
    () => false,
  );

  // Whether erase needs that table is its own affair, but its answer must be true.
  expect({ reportsSuccess }).toEqual({ reportsSuccess: (await t.count('body')) === 0 });
});

test('erase by a role that got no grants on the tables of later features fails, and leaves the workflow', async () => {
  await runWorkflowWithChild();
  const { role, dataSource } = await createRole(t, t.schema, GRANTS.worker);
  const tables = ['event', 'workflow_step', 'workflow_child'].map(t.table);
  await t.dataSource.query(`REVOKE ALL ON ${tables} FROM ${role}`);

  await expect(t.host({ dataSource }).admin.erase({ userId: 7 })).rejects.toThrow(/permission denied/);

  expect(await t.count('body')).toBe(2);
});
