import { defineJob, defineMessage, handler } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

const harness = useHarness();
const SignedUp = defineMessage<string>('signed-up');
const Welcome = defineJob<string>('welcome');

test("with default settings, erasing a user also erases what that user's handler has enqueued", async () => {
  const follow = handler(SignedUp, async ({ payload }, { jobs }) => void (await jobs.schedule(Welcome, payload)));
  const host = harness.host({ consumers: { default: {} }, handlers: [follow] });
  await host.queue('autocommit').enqueue(SignedUp, 'ann@example.com', { userId: 'ann' });
  await host.drain();
  expect(await host.admin.erase({ userId: 'ann' })).toEqual({ erased: 2, remaining: 0 });
  expect(await harness.count('body')).toBe(0);
});
