import { defineMessage, handler } from 'typeorm-outbox';
import { z } from 'zod';
import { useHarness } from '../support/harness';

const harness = useHarness();

const former = z.object({ to: z.string() });
const current = z.object({ recipients: z.array(z.string()) });
const Before = defineMessage('mail.send', { schema: former });

test('a field with a default can be added while old and new code run side by side', async () => {
  const After = defineMessage('mail.send', { schema: former.extend({ language: z.string().default('en') }) });
  const queue = harness.host().queue('autocommit');
  const seen: unknown[] = [];
  const record = ({ payload }: { payload: unknown }) => void seen.push(payload);

  await queue.enqueue(Before, { to: 'old' });
  await harness.host({ consumers: { default: {} }, handlers: [handler(After, record)] }).drain();
  await queue.enqueue(After, { to: 'new', language: 'it' });
  await harness.host({ consumers: { default: {} }, handlers: [handler(Before, record)] }).drain();

  expect(seen).toEqual([{ to: 'old', language: 'en' }, { to: 'new' }]);
});

test('a message that failed on a renamed field succeeds when retried under a schema that accepts both', async () => {
  const id = await harness.host().queue('autocommit').enqueue(Before, { to: 'ash' });
  const careless = await harness.worker([handler(defineMessage('mail.send', { schema: current }), () => {})]);
  expect(await harness.reaches(id, 'Failed')).toMatchObject({
    attempts: 1,
    error: { name: 'InvalidMessageError', message: expect.stringContaining('recipients') },
  });
  await careless.stop();

  const schema = z.union([current, former.transform(({ to }) => ({ recipients: [to] }))]);
  const seen: unknown[] = [];
  const worker = await harness.worker([handler(defineMessage('mail.send', { schema }), (m) => seen.push(m.payload))]);
  await worker.admin.retry({ type: 'mail.send', state: 'Failed' });

  await harness.reaches(id, 'Succeeded');
  expect(seen).toEqual([{ recipients: ['ash'] }]);
});
