import { defineMessage } from 'typeorm-outbox';
import { command } from '../support/cli';
import { useHarness } from '../support/harness';
import { waitingImport } from './fixtures/import-workflow';

const harness = useHarness();
const cli = (line: string) => command(harness.schema, ...line.split(' '));

test('a waiting workflow is no lag, and a list says what it waits for', async () => {
  const id = await waitingImport(harness);
  const { admin } = harness.host();
  expect(await admin.depth()).toMatchObject([{ type: 'import', due: 0, delayed: 1, lag: 0 }]);
  await harness.host().queue('autocommit').enqueue(defineMessage('later'), null, { delay: '1h' });
  const waitingFor = [{ name: 'approval', kind: 'waitFor', signal: 'approved' }];
  expect((await admin.list({ state: 'New' })).messages.map((m) => m.waitingFor)).toEqual([undefined, waitingFor]);
  expect((await admin.list({ workflow: true })).messages).toMatchObject([{ id }]);
  expect(await admin.count({ parentId: id })).toBe(3);
  expect(await admin.count({ parentId: id, state: 'Failed' })).toBe(1);
  expect((await cli('list --workflow')).out).toMatch(new RegExp(`\n${id} +New \\(waiting\\) +import[^\n]*\n$`));
});

test('a finished workflow counts in the history, but not in its lag', async () => {
  const id = await waitingImport(harness);
  const { admin } = harness.host();
  await admin.signal(id, 'approved', {});
  await harness.reaches(id, 'Succeeded');
  const filled = async (type: string) => (await admin.history({ type })).filter(({ succeeded }) => succeeded > 0);
  expect(await filled('import')).toMatchObject([{ succeeded: 1, maxLag: undefined }]);
  expect((await filled('load'))[0]!.maxLag).toBeGreaterThanOrEqual(0);
});

test("show gives a workflow's steps and wait, and a child's workflow, progress and result", async () => {
  const id = await waitingImport(harness);
  const { out } = await cli(`show ${id}`);
  expect(out).toContain('Waiting for\n  approval  the signal approved\n');
  expect(out).not.toMatch(/^Due/m);
  expect(out).toMatch(/split +step +Succeeded +1 .*\{"card":"4111 1111"\}/);
  expect(out).toMatch(/check +step +Failed +1 .*NonRetryableError: Bad card/);
  expect(out).toMatch(/veto +waitFor +Timed out/);
  expect(out).toMatch(/load +map +Succeeded .*2 of 3 load succeeded; 1 did not/);

  const { messages } = JSON.parse((await cli(`list --parent ${id} --state succeeded --json`)).out);
  const child = (await cli(`show ${messages[0].id}`)).out;
  expect(child).toMatch(new RegExp(`^Workflow +${id}\nProgress +1 of 4 · Loading`, 'm'));
  expect(child).toContain('Result\n  {\n    "card": "4111 1111"');
});

test('signal wakes a workflow, and refuses what would be lost', async () => {
  const id = await waitingImport(harness);
  const refusal = (code: number, reason: RegExp) => ({ code, out: '', err: expect.stringMatching(reason) });
  expect(await cli(`signal ${id} aproved`)).toEqual(refusal(2, /not waiting for 'aproved', but for 'approved'.*--yes/));
  expect(await cli(`signal ${id} approved secret`)).toEqual(refusal(2, /^(?!.*secret).*not JSON/));
  expect(await cli('signal 42 approved')).toEqual(refusal(2, /not a message id/));
  expect(await harness.count('workflow_signal')).toBe(0);

  expect((await cli(`signal ${id} early --yes`)).code).toBe(0);
  expect((await cli(`signal ${id} approved {"by":"ann"}`)).out).toBe(`Sent 'approved' to ${id}.\n`);
  expect((await harness.reaches(id, 'Succeeded')).result).toEqual({ by: 'ann' });
  expect((await cli(`show ${id}`)).out).toMatch(
    /approval +waitFor +Succeeded[^]*early +\S+ +no +-\n +approved +\S+ +yes +\{"by":"ann"\}/,
  );
  expect(await cli(`signal ${id} approved`)).toEqual(refusal(1, /has ended/));
});
