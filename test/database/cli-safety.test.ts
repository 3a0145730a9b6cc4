import path from 'node:path';
import { command } from '../support/cli';
import { dashboardKit } from '../support/dashboard';
import { useHarness } from '../support/harness';

const harness = useHarness();
const cli = (...args: string[]) => command(harness.schema, ...args);

test.each([
  ['--older-than', '6M', /180d.*6m/],
  ['--until', '6 M', /180d.*6m/],
  ['--older-than', '30', /180d.*6m/],
  ['--older-than', '3 months', /use days/],
])('purge %s %s deletes nothing, and says what to write', async (flag, age, advice) => {
  await dashboardKit(harness).failed('old');
  await harness.dataSource.query(`UPDATE ${harness.table('outcome')} SET finished_at = '2020-01-01'`);
  expect(await cli('purge', flag, age, '--yes')).toMatchObject({ code: 2, err: expect.stringMatching(advice) });
  expect(await cli('list', '--older-than', '6m')).toMatchObject({ code: 0, out: expect.stringContaining('old') });
  expect((await cli('purge', '--older-than', '6m', '--yes')).out).toBe('Deleted 1 message.\n');
});

test("the CLI leaves a DataSource's query cache alone", async () => {
  const file = path.join(__dirname, 'fixtures', 'cached-data-source.ts');
  expect(await cli('-d', file, 'list')).toEqual({ code: 0, out: 'No messages match.\n', err: '' });
});
