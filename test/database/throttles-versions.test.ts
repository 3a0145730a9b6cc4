import { defineMessage, defineThrottle } from 'typeorm-outbox';
import { until } from '../support/harness';
import { release, releasedHost } from '../support/release-hosts';
import { callOf, recorder, useThrottles } from './fixtures/throttle-kit';

const t = useThrottles();
const consumers = { default: {} };

test('what the last release enqueues under a definition with no throttle is throttled by its tenant', async () => {
  const calls = recorder();
  const queue = releasedHost(t).queue('autocommit');
  for (const payload of ['a1', 'a2', 'b1', 'b2'])
    await queue.enqueue(release.defineMessage<string>('call'), payload, { tenantId: payload[0] });

  await t.drain([calls.of(callOf({ perGroup: { rate: { max: 1, per: '1h' } } }))]);

  expect(calls.started.sort()).toEqual(['a1', 'b1']);
});

test('a worker whose definition has no throttle takes none of its places, and operators are told', async () => {
  const Call = callOf({ concurrency: 1 });
  const [throttled, unthrottled] = [recorder({ waits: true }), recorder({ waits: true })];
  await t.fill(Call, 'a', 4);
  await t.worker([throttled.of(Call)]);
  await until(() => throttled.started.length === 1);

  await t.worker([unthrottled.of(defineMessage<string>('call'))], { instanceId: 'old' });
  await until(() => unthrottled.started.length === 3);

  expect(await t.throttles().list()).toMatchObject([{ running: 1, ignoredBy: ['old'] }]);
  for (const calls of [throttled, unthrottled]) calls.endAll();
  await until(async () => (await t.count('outcome')) === 4);
  expect([...throttled.started, ...unthrottled.started].sort()).toEqual(['a1', 'a2', 'a3', 'a4']);
});

test('with two definitions, each worker holds all that run to its own, and an override binds both', async () => {
  const [Strict, Loose] = [callOf({ concurrency: 1 }), callOf({ concurrency: 3 })];
  const [strict, loose] = [recorder({ waits: true }), recorder({ waits: true })];
  await t.fill(Strict, 'a', 8);
  await t.worker([strict.of(Strict)], { instanceId: 'old' });
  await until(() => strict.started.length === 1);

  await t.worker([loose.of(Loose)], { instanceId: 'new' });
  await until(() => loose.started.length === 2);
  strict.end('a1');
  await until(() => loose.started.length === 3);

  const definitions = [
    { limits: { concurrency: 3 }, instanceIds: ['new'] },
    { limits: { concurrency: 1 }, instanceIds: ['old'] },
  ];
  expect(await t.throttles().list()).toMatchObject([{ running: 3, due: 4, definitions, ignoredBy: [] }]);
  expect(strict.started).toEqual(['a1']);

  await t.throttles().set('partner', { concurrency: 5 });
  await until(() => strict.started.length + loose.started.length === 6);
  expect(await t.throttles().list()).toMatchObject([{ running: 5, due: 2, heldBackBy: 'concurrency' }]);
});

test('a deploy that drops the throttle runs what was held back', async () => {
  const calls = recorder();
  const Call = callOf({ rate: { max: 1, per: '1h' } });
  await t.fill(Call, 'a', 3);
  await t.drain([calls.of(Call)]);

  await t.drain([calls.of(defineMessage<string>('call'))]);

  expect(calls.started).toEqual(['a1', 'a2', 'a3']);
});

test('one host refuses two definitions of a throttle', () => {
  const Other = defineMessage<string>('other', { throttle: defineThrottle('partner', { concurrency: 2 }) });
  const handlers = [callOf({ concurrency: 1 }), Other].map(recorder().of);

  expect(() => t.host({ consumers, handlers })).toThrow("Two throttles share the name 'partner'");
});
