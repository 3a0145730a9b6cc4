import type { Page } from 'playwright-core';
import { defineEvent, defineJob, handler } from 'typeorm-outbox';
import { createDashboard } from 'typeorm-outbox/dashboard';
import { button, hasRows, shows, useBrowser } from '../support/browser';
import { Charge, dashboardKit } from '../support/dashboard';
import { aborted, gate, until, useHarness } from '../support/harness';

jest.setTimeout(120_000);
const harness = useHarness();
const kit = dashboardKit(harness);
const open = useBrowser();

const count = (filter = {}) => harness.host().admin.count(filter);
const dialogOf = async (page: Page, name: string) =>
  (await page.getByRole('dialog', { name }).innerText()).replace(/\s+/g, ' ');

test('a condition that is typed and not entered applies, and the dialog names it', async () => {
  await kit.many(5, (n) => ({ tenantId: n < 2 ? 'acme' : 'globex' }));
  const page = await open(`${await kit.serve()}#/messages?state=New`);
  await page.getByLabel('Tenant', { exact: true }).fill('acme');
  await button(page, 'Cancel all').click();
  expect(await dialogOf(page, 'Cancel 2 messages?')).toContain('State New Tenant acme');
  await hasRows(page, 2);
  await button(page, 'Yes, cancel').click();
  await shows(page, 'Cancelled 2 messages.');
  expect(await count({ state: 'Cancelled', tenantId: 'acme' })).toBe(2);
  expect(await count({ state: 'New' })).toBe(3);
});

test('a condition that is typed stays when a state is picked', async () => {
  const page = await open(`${await kit.serve()}#/messages`);
  await page.getByLabel('Type', { exact: true }).fill('order.charge');
  await page.getByRole('link', { name: 'Failed' }).click();
  await page.waitForURL(/type=order.charge&state=Failed$/);
});

test('a dialog closes when the page changes, and nothing is done', async () => {
  await kit.enqueue();
  const page = await open(`${await kit.serve()}#/messages`);
  await page.getByRole('link', { name: 'New', exact: true }).click();
  await button(page, 'Delete all').click();
  await page.getByRole('dialog').waitFor();
  await page.goBack();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  expect(await count()).toBe(1);
});

test('only the messages that were counted are changed', async () => {
  await kit.many(110);
  const page = await open(`${await kit.serve()}#/messages?state=New`);
  await button(page, 'Cancel all').click();
  await page.getByRole('dialog', { name: 'Cancel 110 messages?' }).waitFor();
  await kit.many(25);
  await button(page, 'Yes, cancel').click();
  await shows(page, 'Cancelled 110 messages.');
  expect(await count({ state: 'New' })).toBe(25);
});

test('a long action shows its progress, and after a 504 says how far it got and goes on', async () => {
  await kit.many(2100);
  const dashboard = createDashboard(harness.host(), { authorize: () => true });
  const timeout = gate();
  let posts = 0;
  const url = await kit.listen((request, response) => {
    if (request.method !== 'POST' || ++posts !== 2) return dashboard(request, response);
    void timeout.opened.then(() => response.writeHead(504).end('<h1>Gateway Time-out</h1>'));
  });
  const page = await open(`${url}#/messages?state=New`);
  await button(page, 'Cancel all').click();
  await button(page, 'Yes, cancel').click();
  await shows(page, '1,000 of 2,100 messages…');
  timeout.open();
  await shows(
    page,
    /Cancelled 1,000 messages\. That is 1,000 of 2,100\..*A proxy gave up waiting for the server \(504\)/,
  );
  await kit.enqueue();
  await button(page, 'Go on').click();
  await shows(page, 'Cancelled 2,100 messages.');
  expect(await count({ state: 'New' })).toBe(1);
});

test('a slow double click acts once, though the button has changed by its second click', async () => {
  const { admin } = harness.host();
  await harness.host().jobs('autocommit').upsertRecurring(defineJob('digest'), { cron: '0 3 1 1 *' });
  await admin.pause('default');
  const url = await kit.serve();
  for (const [place, name, after] of [
    ['schedules', 'Run now: digest', 'Run now: digest'],
    ['schedules', 'Disable digest', 'Enable digest'],
    ['overview', 'Resume default', 'Pause default'],
  ] as const) {
    const page = await open(`${url}#/${place}`);
    const posts: string[] = [];
    page.on('request', (request) => request.method() === 'POST' && posts.push(request.url()));
    await button(page, name).click();
    await page.locator('.notice').waitFor();
    await button(page, after).and(page.locator('[aria-disabled=false]')).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.waitForResponse(/api=(schedules|overview)/);
    expect({ posts: posts.length, dialogs: await page.getByRole('dialog').count() }).toEqual({ posts: 1, dialogs: 0 });
  }
  expect(await count()).toBe(1);
  expect(await admin.schedules.list()).toMatchObject([{ enabled: false }]);
});

test('the retry of a cancelled message says that it will not wait for its due time', async () => {
  const id = await kit.enqueue({}, { availableAt: '2099-03-04T12:00:00Z', entityId: 'order-7' });
  await harness.host().admin.cancel(id);
  const page = await open(`${await kit.serve()}#/message?id=${id}`, { locale: 'en-US', timezoneId: 'UTC' });
  await button(page, 'Retry').click();
  expect(await dialogOf(page, 'Retry this message?')).toMatch(/at once.*not wait until Mar 4, 2099.*order-7/);
});

test('failures that differ by an id are one group, which is opened, named in its dialog and retried', async () => {
  await kit.many(4, (n) => ({ payload: { error: n < 3 ? `No order ${n}` : 'Declined' } }));
  await kit.failAll();
  const page = await open(`${await kit.serve()}#/failures`);
  await shows(page, '4 failed messages in 2 groups');
  await page.getByRole('link', { name: 'No order …' }).click();
  await shows(page, 'No order 1');
  await hasRows(page, 3);
  await page.goBack();
  await page.getByRole('row', { name: 'No order …' }).getByRole('button').click();
  expect(await dialogOf(page, 'Retry 3 messages?')).toContain(
    'Type order.charge Error NonRetryableError Error text No order …',
  );
  await button(page, 'Yes, retry').click();
  await shows(page, '1 failed message in 1 group');
});

test('what workers hold is counted as skipped, with a link to it', async () => {
  await kit.many(5);
  const consumers = { default: { maxConcurrentHandlers: 1, prefetch: 2 } };
  await harness.worker([handler(Charge, (_message, { signal }) => aborted(signal))], { consumers });
  await until(async () => (await count({ state: 'InProgress' })) === 3);
  const page = await open(`${await kit.serve()}#/messages?state=New`);
  await button(page, 'Cancel all').click();
  expect(await dialogOf(page, 'Cancel 2 messages?')).toContain('leaves out 3 more that workers hold');
  await button(page, 'Yes, cancel').click();
  await shows(page, 'Cancelled 2 messages. Skipped 3 that workers hold.');
  await page.getByRole('link', { name: 'See them' }).click();
  await hasRows(page, 3);
});

test('a subscription shows its backlog, is replayed and removed, and an event links to its deliveries', async () => {
  const Placed = defineEvent<number>('placed');
  const publish = () => harness.host().queue('autocommit').publish(Placed, 1);
  const early = await publish();
  await (await harness.worker([handler(Placed.subscription('mail'), () => {})])).stop();
  await publish();
  const url = await kit.serve();
  const page = await open(`${url}#/subscriptions`);
  await page.getByRole('row', { name: /mail placed default No live worker 1/ }).waitFor();
  await button(page, 'Replay placed/mail').click();
  await button(page, 'Yes, replay').click();
  await shows(page, 'Replayed 1 event to placed/mail.');
  await page.getByRole('row', { name: /No live worker 2/ }).waitFor();
  await button(page, 'Remove placed/mail').click();
  expect(await dialogOf(page, 'Remove placed/mail?')).toContain('Its 2 waiting messages will stay.');
  await button(page, 'Yes, remove').click();
  await shows(page, 'No subscriptions');

  await page.goto(`${url}#/message?id=${early}`);
  await page.getByRole('region', { name: 'Deliveries' }).getByRole('link').click();
  await page.getByRole('heading', { name: 'placed/mail' }).waitFor();
  await page.getByRole('link', { name: early.slice(-8) }).click();
  await page.getByRole('heading', { name: 'placed', exact: true }).waitFor();
});
