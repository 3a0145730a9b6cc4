import { button, shows, useBrowser } from '../support/browser';
import { dashboardKit } from '../support/dashboard';
import { ONCE, useWorkflows } from './fixtures/workflow-kit';

jest.setTimeout(120_000);
const t = useWorkflows();
const open = useBrowser();

test('the dashboard says why it has not retried a workflow, alone or among all', async () => {
  const { id } = await t.begin((flow) =>
    flow.step('ship', () => Promise.reject(new Error('No stock')), ONCE).finally(() => flow.step('refund', () => {})),
  );
  await t.reaches(id, 'Failed');
  const url = await dashboardKit(t).serve();

  const one = await open(`${url}#/message?id=${id}`);
  await button(one, 'Retry').click();
  await shows(one, /Nothing was changed\. The workflow caught its failure/);

  const all = await open(`${url}#/messages?state=Failed`);
  await button(all, 'Retry all').click();
  await button(all, 'Yes, retry').click();
  await shows(all, /Skipped 1: The workflow caught its failure/);
});
