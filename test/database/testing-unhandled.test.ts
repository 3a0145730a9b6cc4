import { defineMessage, handler } from 'typeorm-outbox';
import { createTestKit } from 'typeorm-outbox/testing';
import { useHarness } from '../support/harness';

const harness = useHarness();
const Placed = defineMessage('placed');
const Forgotten = defineMessage('forgotten');
const NOTHING = { succeeded: 0, failures: [] };

function setUp() {
  const handlers = [handler(Placed, (_, { queue }) => queue.enqueue(Forgotten, undefined))];
  const host = harness.host({ handlers, streams: ['mail'], consumers: { default: {} } });
  const kit = createTestKit(host);
  harness.onCleanup(() => kit.reset());
  return { host, kit, queue: host.queue('autocommit') };
}

test('a drain that can run nothing names the handler that is missing, unless the test allows that', async () => {
  const { kit, queue } = setUp();
  await queue.enqueue(Forgotten, undefined);
  await expect(kit.drain()).rejects.toThrow("'forgotten' is due, but has no handler here");
  expect(await kit.drain({ allowUnhandled: true })).toEqual(NOTHING);
});

test('an advance warns of the consumer that is missing, once the message is due', async () => {
  const { host, kit, queue } = setUp();
  await queue.enqueue(Placed, undefined, { stream: 'mail', delay: '1h' });
  expect(await kit.drain()).toEqual(NOTHING);
  expect(host.logs).toEqual([]);
  await kit.advance('2h');
  expect(host.logs).toEqual([expect.stringContaining("the stream 'mail', which has no consumer here")]);
});

test('a drain that ran something only warns of what it left, and once', async () => {
  const { host, kit, queue } = setUp();
  await queue.enqueue(Placed, undefined);
  expect(await kit.drain()).toEqual({ succeeded: 1, failures: [] });
  expect(await kit.drain()).toEqual(NOTHING);
  expect(host.logs).toEqual([expect.stringContaining("'forgotten' is due, but has no handler here")]);
});
