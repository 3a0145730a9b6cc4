import { defineJob, handler } from 'typeorm-outbox';
import { createDashboard } from 'typeorm-outbox/dashboard';
import { button, hasRows, shows, tabTo, useBrowser } from '../support/browser';
import { Charge, dashboardKit } from '../support/dashboard';
import { aborted, useHarness } from '../support/harness';

jest.setTimeout(120_000);
const harness = useHarness();
const kit = dashboardKit(harness);
const open = useBrowser();

const stateOf = async (id: string) => (await harness.get(id))?.state;

test("a message's page shows the causes, members and codes of its error, as text", async () => {
  const refused = Object.assign(new Error('<b>refused</b>'), { code: 'ECONNREFUSED' });
  const error = new Error('fetch failed', { cause: new AggregateError([refused], 'No address answered') });
  const id = await kit.enqueue();
  await harness.worker([handler(Charge, () => Promise.reject(error))], { retry: { maxAttempts: 1 } });
  await harness.reaches(id, 'Failed');
  const page = await open(`${await kit.serve()}#/message?id=${id}`);
  await shows(page, 'Caused by AggregateError No address answered');
  await shows(page, 'Includes Error <b>refused</b> ECONNREFUSED');
});

test('an operator finds a failed message by its entity, reads why, retries it and sees it succeed, by keyboard', async () => {
  await kit.failed('Another order', { entityId: 'order-1' });
  const id = await kit.failed('The bank does not answer', { entityId: 'order-42', correlationId: 'checkout' });
  const sibling = await kit.enqueue({}, { correlationId: 'checkout', delay: '1h' });
  await harness.worker([handler(Charge, () => {})]);
  const page = await open(await kit.serve());
  await shows(page, 'Streams');

  await page.keyboard.press('/');
  await page.keyboard.type('order-42\n');
  await page.waitForURL(/#\/messages\?entityId=order-42$/);
  await hasRows(page, 1);
  await tabTo(page, id.slice(-8));
  await page.keyboard.press('Enter');
  await page.getByRole('region', { name: 'Errors' }).getByText('The bank does not answer').first().waitFor();
  await page.getByRole('region', { name: 'Same correlation id' }).getByText(sibling.slice(-8)).waitFor();

  await tabTo(page, 'Retry');
  await page.keyboard.press('Enter');
  await page.locator('.page-head').getByText('Succeeded').waitFor();
  expect(await stateOf(id)).toBe('Succeeded');
});

test('a group of failures is retried after a confirmation that says how many, and Escape backs out', async () => {
  const long = `Déclinée ${'語'.repeat(3900)}`;
  const group = [await kit.failed(long), await kit.failed(long)];
  const other = await kit.failed('Expired card');
  const page = await open(`${await kit.serve()}#/failures`);
  const retry = page.getByRole('row', { name: /Déclinée/ }).getByRole('button');

  await retry.press('Enter');
  await page.getByRole('dialog', { name: 'Retry 2 messages?' }).waitFor();
  await page.keyboard.press('Escape');
  await page.locator('td button:focus[aria-disabled=false]').waitFor();
  expect(await stateOf(group[0]!)).toBe('Failed');

  await retry.click();
  await button(page, 'Yes, retry').click();
  await shows(page, 'Retried 2 messages.');
  await hasRows(page, 1);
  expect(await Promise.all([...group, other].map(stateOf))).toEqual(['New', 'New', 'Failed']);
});

test('filters and pages are kept in the address', async () => {
  const items = Array.from({ length: 53 }, (_, n) => ({ payload: {}, tenantId: n === 0 ? 'other' : 'a&b #1' }));
  await harness.host().queue('autocommit').enqueueMany(Charge, items);
  const page = await open(`${await kit.serve()}#/messages`, { timezoneId: 'Europe/Rome' });
  await page.getByLabel('Tenant', { exact: true }).fill('a&b #1');
  await page.getByLabel('Created from').fill('2020-01-01T12:00');
  await button(page, 'Apply').click();
  await page.waitForURL(/createdAfter=2020-01-01T11%3A00/);
  await page.locator('a[href*=tenantId]', { hasText: 'Next page' }).click();
  await hasRows(page, 2);

  await page.reload();
  await hasRows(page, 2);
  expect(await page.getByLabel('Tenant', { exact: true }).inputValue()).toBe('a&b #1');
  expect(await page.getByLabel('Created from').inputValue()).toBe('2020-01-01T12:00');
  await page.getByRole('link', { name: 'Failed' }).click();
  await shows(page, 'No messages match');
});

test('a list updates by itself, and keeps what is being typed', async () => {
  const page = await open(`${await kit.serve()}#/messages`);
  await shows(page, 'No messages yet');
  await page.getByLabel('Entity id').fill('half-typ');
  await kit.enqueue();
  await hasRows(page, 1);
  expect(await page.getByLabel('Entity id').inputValue()).toBe('half-typ');
});

test('a delayed message can be run now, cancelled and deleted', async () => {
  const id = await kit.enqueue({}, { delay: '1h' });
  const page = await open(`${await kit.serve()}#/message?id=${id}`);
  await button(page, 'Run now').click();
  await shows(page, 'Brought forward 1 message.');
  await button(page, 'Cancel').click();
  await button(page, 'Yes, cancel').click();
  await button(page, 'Retry').waitFor();
  expect(await stateOf(id)).toBe('Cancelled');
  await button(page, 'Delete').click();
  await button(page, 'Yes, delete').click();
  await shows(page, 'There is no such message');
});

test('the overview charts what finished, and pauses and resumes a stream', async () => {
  await kit.failed('Declined');
  const isPaused = async () => (await harness.host().admin.overview()).streams[0]!.paused;
  const page = await open(await kit.serve());
  await page.getByRole('img', { name: '0 messages succeeded and 1 failed' }).locator('canvas').waitFor();
  await button(page, 'Pause default').click();
  await button(page, 'Yes, pause').click();
  await button(page, 'Resume default').waitFor();
  expect(await isPaused()).toBe(true);
  await button(page, 'Resume default').click();
  await button(page, 'Pause default').waitFor();
  expect(await isPaused()).toBe(false);
});

test('schedules show their next runs, and can be run, disabled and enabled', async () => {
  const host = harness.host();
  await host.jobs('autocommit').upsertRecurring(defineJob('digest'), { cron: '0 3 1 1 *' });
  const page = await open(`${await kit.serve()}#/schedules`, { timezoneId: 'UTC', locale: 'en-US' });
  await shows(page, /Jan 1, \d{4}, 3:00/);
  await button(page, 'Run now: digest').click();
  await shows(page, 'Queued the job');
  expect(await host.admin.count({ type: 'digest' })).toBe(1);
  await button(page, 'Disable digest').click();
  await button(page, 'Enable digest').click();
  await shows(page, 'Enabled digest.');
});

test('an instance links to the messages that it holds', async () => {
  const page = await open(`${await kit.serve()}#/instances`);
  await shows(page, 'No worker is running');
  const id = await kit.enqueue();
  await harness.worker([handler(Charge, (_message, { signal }) => aborted(signal))], { instanceId: 'worker-7' });
  await page.getByRole('region', { name: 'worker-7' }).getByRole('link', { name: '1 × order.charge' }).click();
  await shows(page, id.slice(-8));
  expect(page.url()).toContain('owner=worker-7');
});

test('markup in payloads, errors, ids and the title stays text', async () => {
  const hostile = `</script><img src=x onerror='window.ran=1'><b id=injected>`;
  const id = await kit.failed(hostile, { entityId: hostile, correlationId: hostile, metadata: { [hostile]: hostile } });
  const url = await kit.serve({ title: hostile });
  for (const place of ['failures', 'messages', `message?id=${id}`, `search?id=${encodeURIComponent(`${hostile}!`)}`]) {
    const page = await open(`${url}#/${place}`);
    await page.locator('main').getByText(hostile).first().waitFor();
    expect(await page.locator('img, #injected').count()).toBe(0);
    expect(await page.evaluate('window.ran')).toBeUndefined();
  }
});

test("another origin's form and script change nothing, even where the application allows CORS", async () => {
  const id = await kit.enqueue();
  const dashboard = createDashboard(harness.host(), { authorize: () => true });
  const target = await kit.listen((request, response) => {
    response.setHeader('Access-Control-Allow-Origin', '*').setHeader('Access-Control-Allow-Headers', '*');
    if (request.method === 'OPTIONS') response.end();
    else dashboard(request, response);
  });
  const action = `${target}/?api=delete&id=${id}`;
  const form = `<form method="post" action="${action}"><button>Win</button></form>`;
  const page = await open(await kit.listen((_, response) => response.setHeader('Content-Type', 'text/html').end(form)));
  const script = `fetch('${action}', { method: 'POST', headers: { 'x-outbox-dashboard': '1' } }).then((r) => r.status)`;
  expect(await page.evaluate(script)).toBe(403);
  const [response] = await Promise.all([page.waitForResponse(action), button(page, 'Win').click()]);
  expect(response.status()).toBe(403);
  expect(await stateOf(id)).toBe('New');
});

test('a read-only dashboard offers no action', async () => {
  const page = await open(`${await kit.serve({ readOnly: true })}#/message?id=${await kit.failed('Declined')}`);
  await Promise.all([shows(page, 'Declined'), shows(page, 'Read-only')]);
  expect(await page.locator('main button').count()).toBe(0);
});

test('when the database fails, the last answer stays under a warning until it is back', async () => {
  await kit.enqueue();
  const dataSource = await harness.connect();
  const logger = { warn() {}, error() {} };
  const dashboard = createDashboard(harness.host({ dataSource }), { authorize: () => true, logger });
  const page = await open(`${await kit.listen(dashboard)}#/messages`);
  await hasRows(page, 1);
  await dataSource.destroy();
  await shows(page, /out of date\. The database is down, or refused the query\. It was read/);
  await button(page, 'Stalled').waitFor();
  expect(await page.locator('tbody tr').count()).toBe(1);
  await dataSource.initialize();
  await page.getByRole('alert').waitFor({ state: 'detached' });
});

test('the theme follows the system, and a choice outlasts a reload', async () => {
  const page = await open(await kit.serve(), { colorScheme: 'dark' });
  const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
  await shows(page, 'Streams');
  const dark = await background();
  await button(page, 'Dark theme').click();
  await page.reload();
  await shows(page, 'Streams');
  expect({ dark, afterSwitch: await background() }).toEqual({
    dark: 'rgb(13, 15, 20)',
    afterSwitch: 'rgb(246, 247, 249)',
  });
});
