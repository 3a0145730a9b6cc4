import type { Page } from 'playwright-core';
import { defineJob, defineMessage, handler, NonRetryableError } from 'typeorm-outbox';
import { createDashboard } from 'typeorm-outbox/dashboard';
import { button, hasRows, shows, tabTo, useBrowser } from '../support/browser';
import { Charge, dashboardKit } from '../support/dashboard';
import { gate, until, useHarness } from '../support/harness';

jest.setTimeout(120_000);
const harness = useHarness();
const kit = dashboardKit(harness);
const open = useBrowser();

const Digest = defineJob('digest');
const link = (page: Page, name: string | RegExp) => page.getByRole('link', { name, exact: true });
const update = (table: string, change: string) =>
  harness.dataSource.query(`UPDATE ${harness.table(table)} SET ${change}`);

test('the overview flags a blocked key and a type with no handler, and each count opens just its messages', async () => {
  const Step = defineMessage('step', { blockKeyOnFailure: true });
  const [blocker] = await harness
    .host()
    .queue('autocommit')
    .enqueueMany(Step, Array(4).fill({ payload: {}, orderingKey: 'k' }));
  await harness.worker([handler(Step, () => Promise.reject(new NonRetryableError('no')))]);
  await harness.reaches(blocker!, 'Failed');
  await kit.many(2);
  const page = await open(await kit.serve());
  await shows(page, 'No live worker handles order.charge in default, which has 2 due messages');
  await link(page, /^Due 2/).click();
  await shows(page, 'In line for a key: No');
  await hasRows(page, 2);
  expect(await page.locator('.page-head button').allInnerTexts()).toEqual(['Cancel all', 'Delete all']);

  await page.goBack();
  await shows(page, 'A failure of their ordering key holds up 3 messages in default');
  await link(page, 'See what blocks them').click();
  await link(page, blocker!.slice(-8)).waitFor();
  await button(page, 'Cancel all').click();
  await button(page, 'Yes, cancel').click();
  await shows(page, 'Cancelled 1 message.');
});

test('a search shows every kind of match, and finds the short id of a list', async () => {
  const id = await kit.enqueue();
  const [ofEntity, ofCorrelation] = await kit.many(2, (n) =>
    n === 0 ? { entityId: 'x-1' } : { correlationId: 'x-1' },
  );
  const page = await open(`${await kit.serve()}#/search?id=x-1`);
  await page.getByRole('region', { name: 'Entity id' }).getByText(ofEntity!.slice(-8)).waitFor();
  await page.getByRole('region', { name: 'Correlation id' }).getByText(ofCorrelation!.slice(-8)).waitFor();
  for (const [text, found] of [
    [id.slice(-8), id],
    [ofEntity!, ofEntity!],
  ]) {
    await page.keyboard.press('/');
    await page.keyboard.type(`${text}\n`);
    await page.waitForURL(new RegExp(`#/message\\?id=${found}$`));
    await page.getByRole('heading', { name: 'order.charge' }).waitFor();
  }
});

test('a message shows which attempts came before a retry, and that it was asked to stop', async () => {
  const id = await kit.failed('Declined');
  const release = gate();
  await harness.worker([handler(Charge, () => release.opened)]);
  harness.onCleanup(release.open);
  const page = await open(`${await kit.serve()}#/message?id=${id}`);
  await button(page, 'Retry').click();
  await Promise.all([shows(page, 'Attempt 1, before the last retry'), shows(page, 'In progress')]);
  await button(page, 'Cancel').click();
  await button(page, 'Yes, cancel').click();
  await shows(page, 'A cancel was requested.');
  expect(await page.locator('.page-head button').count()).toBe(0);
});

test('schedules show both zones, and are searched and paged both ways', async () => {
  const jobs = harness.host().jobs('autocommit');
  for (let n = 100; n < 155; n++) {
    await jobs.upsertRecurring(Digest, {
      id: `s${n}`,
      tenantId: `tenant-${n}`,
      cron: '0 9 1 7 *',
      timeZone: 'Asia/Tokyo',
    });
  }
  const url = await kit.serve();
  const page = await open(`${url}#/schedules`, { locale: 'en-US', timezoneId: 'America/New_York' });
  await link(page, 'Next page').click();
  await shows(page, '51 to 55 of 55 schedules');
  await link(page, 'Previous page').click();
  await shows(page, '1 to 50 of 55 schedules');
  await page.getByLabel('Id, job or tenant').fill('TENANT-153');
  await page.keyboard.press('Enter');
  await hasRows(page, 1);
  expect(await page.locator('tbody').innerText()).toMatch(
    /Jul 1, \d{4}, 9:00.*GMT\+9\s+Jun 30, \d{4}, 8:00.*EDT for you\s+in .*\s+Then Jul 1.* and Jul 1/,
  );

  for (const place of [
    'schedules?offset=100',
    'schedules?cursor=z',
    'messages?cursor=00000000-0000-7000-8000-000000000000',
  ]) {
    await page.goto(`${url}#/${place}`);
    await shows(page, 'This page is past the end');
    await link(page, 'First page').click();
    await shows(page, /55 schedules|No messages yet/);
  }
});

test('a schedule that is overdue or unreadable says why, and Run now links to its job', async () => {
  for (const id of ['late', 'lost'])
    await harness.host().jobs('autocommit').upsertRecurring(Digest, { id, cron: '0 3 * * *' });
  await update('schedule', `next_run_at = '2020-01-01' WHERE id = 'late'`);
  await update('schedule', `time_zone = 'Mars/Olympus' WHERE id = 'lost'`);
  const page = await open(`${await kit.serve()}#/schedules`);
  await page.getByRole('row', { name: /No live worker has the job digest. Overdue/ }).waitFor();
  await page.getByRole('row', { name: /lost.*Mars\/Olympus.*Unreadable/ }).waitFor();
  await button(page, 'Run now: late').click();
  await page.getByRole('status').getByRole('link').click();
  await page.getByRole('heading', { name: 'digest' }).waitFor();
  await page.goBack();
  await link(page, 'Recent runs').first().click();
  await page.waitForURL(/messages\?type=digest$/);
});

test('a database that hangs is told of, with the age of the data, until it answers again', async () => {
  await kit.enqueue();
  const dataSource = await harness.connect({ poolSize: 1 });
  const page = await open(
    `${await kit.listen(createDashboard(harness.host({ dataSource }), { authorize: () => true }))}#/messages`,
  );
  await hasRows(page, 1);
  await dataSource.transaction(async () => {
    await shows(page, /slow to answer\. It was read \d+s ago/);
    await button(page, 'Stalled').waitFor();
  });
  await button(page, 'Live').waitFor();
  expect(await page.getByRole('alert').count()).toBe(0);
});

test.each([
  ['a refusal', 403, 'not allowed'],
  ['a redirect to a login page', 302, 'sign in again'],
])('after %s the rows go, and they return with the session', async (_name, status, text) => {
  const id = await kit.enqueue();
  let isSignedIn = true;
  const dashboard = createDashboard(harness.host(), { authorize: () => isSignedIn });
  const url = await kit.listen((request, response) =>
    isSignedIn || status === 403
      ? dashboard(request, response)
      : response.writeHead(status, { location: '/login' }).end(),
  );
  const page = await open(`${url}#/message?id=${id}`);
  await button(page, 'Delete').click();
  isSignedIn = false;
  await shows(page, text);
  expect(await page.locator('body').innerText()).not.toContain('order.charge');
  isSignedIn = true;
  await shows(page, 'order.charge');
});

test('workers that share an id are flagged', async () => {
  for (let n = 0; n < 2; n++) await harness.worker([handler(Charge, () => {})], { instanceId: 'twin', lease: '3s' });
  const page = await open(`${await kit.serve()}#/instances`);
  await until(async () => (await page.getByText('Shares its id').count()) === 2);
});

test('a worker that is draining is flagged', async () => {
  const finish = gate();
  const worker = await harness.worker([handler(Charge, () => finish.opened)], { shutdownTimeout: '1m' });
  harness.onCleanup(() => finish.open());
  await harness.reaches(await kit.enqueue(), 'InProgress');
  const page = await open(`${await kit.serve()}#/instances`);
  await shows(page, '1 message');
  void worker.stop();
  await shows(page, 'Draining');
});

test.each([1280, 390])('long names are whole, and buttons and results in reach, at a width of %d', async (width) => {
  const stream = `${'notifications-for-the-european-region-'.repeat(2)}primary`;
  const Long = defineMessage(`${'billing.invoice.reminder.'.repeat(4)}second`, { stream });
  const items = [{}, { orderingKey: 'k' }].map((options) => ({ payload: {}, entityId: stream, ...options }));
  await harness
    .host({ streams: [stream] })
    .queue('autocommit')
    .enqueueMany(Long, items);
  const url = await kit.serve();
  const clipped = `[document.documentElement, ...document.querySelectorAll('.card, .scroll, td')]
    .filter((element) => element.scrollWidth > element.clientWidth + 1).map((element) => element.outerHTML.slice(0, 99))`;
  for (const place of ['overview', 'messages']) {
    const page = await open(`${url}#/${place}`, { viewport: { width, height: 720 } });
    await page.locator('tbody').getByText(Long.name).first().waitFor();
    expect(await page.evaluate(clipped)).toEqual([]);
    if (place === 'messages') expect((await page.locator('tbody').boundingBox())!.y).toBeLessThan(450);
  }
});

test('the keyboard skips to the results, and keeps its place after Back and after a retry', async () => {
  const ids = await kit.many(40, () => ({ payload: { error: 'no' } }));
  await kit.failAll();
  const page = await open(`${await kit.serve()}#/failures`);
  await link(page, 'Messages').press('Enter');
  await hasRows(page, 40);
  for (const key of ['Tab', 'Enter', 'Tab']) await page.keyboard.press(key);
  expect(await page.locator(':focus').innerText()).toBe(ids.at(-1)!.slice(-8));

  const oldest = link(page, ids[0]!.slice(-8));
  await oldest.focus();
  const top = await page.evaluate<number>('scrollY');
  await page.keyboard.press('Enter');
  await tabTo(page, 'Retry');
  await page.keyboard.press('Enter');
  await page.locator('.page-head:focus').waitFor();
  await page.goBack();
  await oldest.and(page.locator(':focus')).waitFor();
  expect(top).toBeGreaterThan(500);
  expect(await page.evaluate('scrollY')).toBe(top);
});

test('Back returns to the link that was followed, though the focus moved on before the page changed', async () => {
  const ids = await kit.many(2, () => ({}));
  const page = await open(`${await kit.serve()}#/messages`);
  await hasRows(page, 2);
  const followed = link(page, ids[0]!.slice(-8));
  await followed.focus();
  // A busy browser handles the next key press before it reports the new fragment.
  await page.evaluate('document.activeElement.click(); document.querySelector("nav a").focus()');
  await button(page, 'Cancel').waitFor();
  await page.goBack();
  await hasRows(page, 2);
  expect(await page.locator(':focus').innerText()).toBe(ids[0]!.slice(-8));
});

test("times follow the server's clock, where the browser's is a day ahead", async () => {
  const id = await kit.enqueue({}, { delay: '90m' });
  const page = await open('about:blank');
  await page.clock.install({ time: Date.now() + 86_400_000 });
  await page.goto(`${await kit.serve()}#/messages`);
  await shows(page, /Due in 1h (2\d|30)m/);
  await link(page, id.slice(-8)).click();
  await button(page, 'Run now').waitFor();
});
