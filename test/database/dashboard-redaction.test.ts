import { defineEvent, defineJob, defineMessage, defineWorkflow, handler, NonRetryableError } from 'typeorm-outbox';
import { job, workflow, type MessagingOptions } from 'typeorm-outbox';
import type { DashboardOptions } from 'typeorm-outbox/dashboard';
import { call, dashboardKit } from '../support/dashboard';
import { useHarness } from '../support/harness';

const t = useHarness();
const kit = dashboardKit(t);
const CARD = '4242424242424242';

type Source = { type: string; tenantId?: string };
const refuse = (text: string) => Promise.reject(new NonRetryableError(text));
const hostOf = (handlers: MessagingOptions['handlers']) => t.host({ consumers: { default: {} }, handlers });

/** Hooks that hide the card number from the sources that a test picks. */
function hiding(isSecret: (source: Source) => boolean): Partial<DashboardOptions> {
  const redact = <T>(value: T, source: Source): T =>
    isSecret(source) ? JSON.parse(JSON.stringify(value).replaceAll(CARD, '***')) : value;
  return { redact, redactMetadata: redact, redactError: redact };
}

/** All that the dashboard's pages say of the stored messages. */
async function everything(options: Partial<DashboardOptions>): Promise<string> {
  const url = await kit.serve(options);
  const { messages } = await t.host().admin.list();
  const queries: Record<string, string>[] = [
    ...['messages', 'failures', 'schedules', 'overview'].map((api) => ({ api })),
    ...messages.flatMap(({ id }) => ['message', 'deliveries'].map((api) => ({ api, id }))),
  ];
  const answers = await Promise.all(queries.map((query) => call(url, 'GET', query)));
  expect(answers.filter(({ status }) => status !== 200)).toEqual([]);
  return answers.map(({ text }) => text).join('\n');
}

test.each([
  ['alone', ['acme']],
  ['between those of others', ['aaa', undefined, 'acme', 'zzz']],
])("a group of failures hides what is hidden for one tenant's failure, %s", async (_, tenants) => {
  for (const tenantId of tenants) await kit.failed(`Card ${CARD} was declined`, { tenantId });
  const url = await kit.serve(hiding(({ tenantId }) => tenantId === 'acme'));
  const { body, text } = await call(url, 'GET', { api: 'failures' });
  expect(body).toMatchObject([{ count: tenants.length, errorMessage: 'Card *** was declined' }]);
  expect(text).not.toContain(CARD);
});

test('the hook is given each text of a group with the tenant whose text it is', async () => {
  await kit.failed('Card 1 was declined', { tenantId: 'acme' });
  await kit.failed('Card 2 was declined', { tenantId: 'globex' });
  const seen: string[] = [];
  const url = await kit.serve({ redactError: (text, { tenantId }) => (seen.push(`${tenantId}: ${text}`), text) });
  expect((await call(url, 'GET', { api: 'failures' })).body).toMatchObject([{ errorMessage: 'Card … was declined' }]);
  expect(seen.sort()).toEqual(['acme: Card 1 was declined', 'globex: Card 2 was declined']);
});

test.each([
  ['the event', ({ type }: Source) => type === 'order.paid'],
  ['the subscription, and the event', ({ type }: Source) => type.startsWith('order.paid')],
  ['the tenant', ({ tenantId }: Source) => tenantId === 'acme'],
])('what is hidden by %s is hidden in deliveries, their errors and their failure notices', async (_, isSecret) => {
  const Paid = defineEvent<{ card: string }>('order.paid');
  const Mail = Paid.subscription('mail');
  const host = hostOf([
    handler(Mail, ({ payload }) => refuse(`Cannot mail ${payload.card}`)),
    handler(Mail.failed, ({ error }) => refuse(`Cannot report: ${error.message}`)),
  ]);
  await host.drain();
  const options = { tenantId: 'acme', correlationId: 'c', metadata: { card: CARD } };
  await host.queue('autocommit').publish(Paid, { card: CARD }, options);
  await host.drain();
  expect(await everything({})).toContain(CARD);
  expect(await everything(hiding(isSecret))).not.toContain(CARD);
});

test('a hook that goes by the subscription still hides its messages, and a slash does not make a delivery', async () => {
  const Paid = defineEvent<string>('paid');
  const host = hostOf([handler(Paid.subscription('mail'), () => {})]);
  await host.drain();
  const [delivery] = (await host.admin.deliveries(await host.queue('autocommit').publish(Paid, CARD)))!;
  const plain = await host.queue('autocommit').enqueue(defineMessage('cards/list'), CARD);
  const url = await kit.serve(hiding(({ type }) => type !== 'paid' && type !== 'cards/list'));
  const payloadOf = async (id: string) => (await call(url, 'GET', { api: 'message', id })).body.message.payload;
  expect(await payloadOf(delivery!.id)).toBe('***');
  expect(await payloadOf(plain)).toEqual(CARD);
});

test.each([
  ["the child's type", ({ type }: Source) => type === 'charge'],
  ['the tenant', ({ tenantId }: Source) => tenantId === 'acme'],
])("a child's error that is hidden by %s is hidden where its workflows repeat it", async (_, isSecret) => {
  const Charge = defineJob('charge');
  const [Inner, Outer] = [defineWorkflow('inner'), defineWorkflow('outer')];
  const host = hostOf([
    job(Charge, () => refuse(`Card ${CARD} was declined`)),
    workflow(Inner, (_, flow) => flow.run('charge', Charge, undefined)),
    workflow(Outer, (_, flow) => flow.run('inner', Inner, undefined)),
    handler(Outer.failed, () => {}),
  ]);
  const id = await host.jobs('autocommit').schedule(Outer, undefined, { tenantId: 'acme' });
  await host.start();
  await t.reaches(id, 'Failed');
  expect(await everything({})).toContain(CARD);
  expect(await everything(hiding(isSecret))).not.toContain(CARD);
});
