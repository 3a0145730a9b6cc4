import { defineMessage, handler } from 'typeorm-outbox';
import { command } from '../support/cli';
import { gate, useHarness } from '../support/harness';

const harness = useHarness();
const Note = defineMessage('note');
const cli = (line: string) => command(harness.schema, ...line.split(' '));
const enqueue = (userId: string) => harness.host().queue('autocommit').enqueue(Note, {}, { userId, tenantId: 'acme' });

test("erase says whose messages it takes, and takes no one else's", async () => {
  const [, other] = [await enqueue('ann'), await enqueue('bob')];
  for (const [line, reason] of [
    ['erase --yes', /Say whose/],
    ['erase --user ann --user bob --yes', /Give one/],
    ['erase --user ann --timeout soon --yes', /not a duration/],
    ['erase --user ann --timeout soon', /not a duration/],
    ['erase --user ann --timeout 30 --yes', /unit, such as 30s/],
    ['erase --user ann --tenant acme', /erase 1 message of the user 'ann' and the tenant 'acme'.*--yes/],
  ] as const) {
    expect(await cli(line)).toEqual({ code: 2, out: '', err: expect.stringMatching(reason) });
  }
  expect(await cli('erase --user ann --tenant acme --yes')).toEqual({ code: 0, out: 'Erased 1 message.\n', err: '' });
  expect((await harness.host().admin.list()).messages).toMatchObject([{ id: other }]);
});

test('erase fails while a handler goes on, and succeeds once that has ended', async () => {
  const [started, finish] = [gate(), gate()];
  await harness.worker([handler(Note, () => (started.open(), finish.opened))]);
  await enqueue('ann');
  await started.opened;
  const { code, out, err } = await cli('erase --user ann --timeout 100ms --yes --json');
  expect(code).toBe(1);
  expect(JSON.parse(out)).toEqual({ erased: 0, remaining: 1 });
  expect(err).toMatch(/Run it again/);
  finish.open();
  expect(await cli('erase --user ann --yes')).toMatchObject({ code: 0, out: 'Erased 1 message.\n' });
});
