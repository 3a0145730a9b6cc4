import { defineEvent, handler } from 'typeorm-outbox';
import { command } from '../support/cli';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Placed = defineEvent<number>('placed');
const [Mail, Search] = [Placed.subscription('mail'), Placed.subscription('search')];

const cli = (line: string) => command(harness.schema, ...line.split(' '));
const json = async (line: string) => JSON.parse((await cli(`${line} --json`)).out);
const publish = (payload: number) => harness.host().queue('autocommit').publish(Placed, payload);

/** Mail has a live worker, and that of search has stopped. */
async function subscribeBoth() {
  await harness.worker([handler(Mail, () => {})]);
  await (await harness.worker([handler(Search, () => {})])).stop();
}

test('the list and the status show a subscription that no live worker handles', async () => {
  expect(await cli('subscriptions')).toEqual({ code: 0, out: 'No subscriptions.\n', err: '' });
  await subscribeBoth();
  const expected = [
    { event: 'placed', name: 'mail', type: 'placed/mail', stream: 'default', live: true },
    { event: 'placed', name: 'search', type: 'placed/search', stream: 'default', live: false },
  ];
  expect(await json('subscriptions list')).toEqual(expected);
  expect((await json('status')).subscriptions).toEqual(expected);

  const { out } = await cli('subscriptions');
  expect(out).toMatch(/^placed\/mail +placed +mail +default +yes\nplaced\/search +placed +search +default +no$/m);
  for (const text of [out, (await cli('status')).out]) {
    expect(text.match(/No live worker handles '.*?'/g)).toEqual(["No live worker handles 'placed/search'"]);
  }
});

test('remove ends a subscription, and asks first if a live worker handles it', async () => {
  await subscribeBoth();
  expect(await json('subscriptions remove placed/search')).toEqual({ type: 'placed/search', removed: true });
  expect(await cli('subscriptions remove placed/mail')).toMatchObject({
    code: 2,
    err: expect.stringMatching(/A live worker handles 'placed\/mail'.*--yes/),
  });
  await publish(1);
  expect((await cli('subscriptions remove placed/mail --yes')).out).toContain("Removed 'placed/mail'");
  await publish(2);

  const { admin } = harness.host();
  expect(await admin.count({ type: Mail.name })).toBe(1);
  expect(await admin.count({ type: Search.name })).toBe(0);
});

test('replay delivers what a subscription has not had, once, and show names the event', async () => {
  const eventId = await publish(1);
  const worker = await harness.worker([handler(Search, () => {})]);
  expect(await cli('subscriptions replay placed/search')).toMatchObject({
    code: 2,
    err: expect.stringMatching(/every kept event.*--yes/),
  });
  expect(await json('subscriptions replay placed/search --since 2100-01-01')).toEqual({
    type: Search.name,
    replayed: 0,
  });
  expect((await cli('subscriptions replay placed/search --since 1h')).out).toBe(
    "Replayed 1 event to 'placed/search'.\n",
  );
  expect(await json('subscriptions replay placed/search --yes')).toEqual({ type: Search.name, replayed: 0 });

  const { messages } = await worker.admin.list({ type: Search.name });
  expect(messages).toHaveLength(1);
  expect((await worker.admin.list({ type: Search.name, includePayload: true })).messages).toMatchObject([{ eventId }]);
  expect(await worker.admin.deliveries(eventId)).toContainEqual(
    expect.objectContaining({ type: Search.name, eventId }),
  );
  expect((await cli(`show ${messages[0]!.id}`)).out).toMatch(new RegExp(`^Event +${eventId}$`, 'm'));
});

test('an unknown subscription fails, and a time with no unit is wrong usage', async () => {
  for (const verb of ['remove', 'replay']) {
    expect(await cli(`subscriptions ${verb} placed/nobody`)).toEqual({
      code: 1,
      out: '',
      err: "error: There is no subscription 'placed/nobody'. To see them, run: subscriptions\n",
    });
  }
  expect(await cli('subscriptions replay placed/mail --since 30')).toMatchObject({ code: 2, out: '' });
});
