import { defineEvent, handler } from 'typeorm-outbox';
import { button, shows, useBrowser } from '../support/browser';
import { dashboardKit } from '../support/dashboard';
import { gate, useHarness } from '../support/harness';

jest.setTimeout(120_000);
const harness = useHarness();
const open = useBrowser();

test('the overview names a subscription that is in the way, and its removal can cancel its messages', async () => {
  const [Placed, Paid] = [defineEvent('placed'), defineEvent('paid')];
  await (await harness.worker([handler(Placed.subscription('mail'), () => {})])).stop();
  const ran = gate<unknown>();
  const worker = await harness.worker([handler(Paid.subscription('mail'), ran.open)]);
  for (const event of [Placed, Paid]) await worker.queue('autocommit').publish(event, 1, { orderingKey: 'k' });

  const page = await open(await dashboardKit(harness).serve());
  await shows(page, 'No live worker handles placed/mail, whose ordering key holds up 1 message of paid/mail');
  await page.getByRole('link', { name: 'Subscriptions' }).click();
  await button(page, 'Remove placed/mail').click();
  await page.getByLabel('Cancel its messages instead').check();
  await button(page, 'Yes, remove').click();
  await shows(page, 'Removed placed/mail, and cancelled its messages.');
  await ran.opened;
});
