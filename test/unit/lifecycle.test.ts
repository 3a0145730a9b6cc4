import fc from 'fast-check';
import { upsertedTiming } from '../../lib/jobs/schedule-rules';
import { cancelFinished, cancelWaiting } from '../../lib/lifecycle/cancel';
import type { Change } from '../../lib/lifecycle/change';
import { erase } from '../../lib/lifecycle/erase';
import { retry } from '../../lib/lifecycle/retry';
import { RELEASE, settle } from '../../lib/lifecycle/settle';

const holds = <T>(property: fc.IPropertyWithHooks<T>) => fc.assert(property, { seed: 13, numRuns: 500 });
const names = { id: fc.uuid(), stream: fc.string(), type: fc.string() };
const key = fc.option(fc.string(), { freq: 2 });

const unfinished = (token: fc.Arbitrary<string | null>) =>
  fc.record({
    ...{ ...names, token, orderingKey: key, owner: fc.string() },
    ...{ attempts: fc.integer({ min: 1, max: 50 }), charged: fc.boolean(), recovered: fc.boolean() },
  });
const claimed = unfinished(fc.uuid());
const waiting = unfinished(fc.option(fc.uuid(), { freq: 2 }));
const finished = fc
  .record({
    ...{ ...names, state: fc.constantFrom('Succeeded', 'Failed', 'Cancelled') },
    ...{ orderingKey: key, blocks: fc.boolean(), priority: fc.integer() },
  })
  .map((m) => ({ ...m, blocksKey: m.blocks && m.state === 'Failed' ? m.orderingKey : null }));
const ends = fc.record({
  state: fc.constantFrom('New', 'Succeeded', 'Failed', 'Cancelled'),
  error: fc.option(fc.record({ name: fc.string(), message: fc.string() })),
  ...{ refund: fc.boolean(), delay: fc.option(fc.nat()), blocksKey: fc.boolean() },
});

const only = <Kind extends Change['kind']>(changes: Change[], ...kinds: Kind[]) =>
  changes.filter((change): change is Extract<Change, { kind: Kind }> => kinds.includes(change.kind as Kind));
const nudgesFor = (stream: string, orderingKey: string | null) =>
  orderingKey === null ? [] : [{ kind: 'nudge', stream, orderingKey }];

describe('the end of a claim', () => {
  const always = (check: (message: Message, end: End, isAsked: boolean, result: Result) => void) =>
    holds(
      fc.property(claimed, ends, fc.boolean(), (m, end, isAsked) => check(m, end, isAsked, settle(m, end, isAsked))),
    );
  type Message = Parameters<typeof settle>[0];
  type End = Parameters<typeof settle>[1];
  type Result = ReturnType<typeof settle>;

  test('leaves the message either waiting or finished, in the state that it reports', () =>
    always(({ id }, _end, _isAsked, { state, changes }) => {
      const expected = state === 'New' ? { kind: 'wait', id } : { kind: 'finish', id, state };
      expect(only(changes, 'wait', 'finish')).toMatchObject([expected]);
    }));

  test('is as the worker asked, unless a cancel overtakes what did not succeed', () =>
    always((_message, end, isAsked, { state }) => {
      if (!isAsked || end.state === 'Succeeded') expect(state).toBe(end.state);
      else expect(state).toBe('Cancelled');
    }));

  test('either spends the attempt and keeps its error, or gives it back and keeps none', () =>
    always(({ attempts, owner }, { refund, error }, _isAsked, { changes }) => {
      expect(only(changes, 'wait', 'finish')[0]!.attempts).toBe(refund ? attempts - 1 : attempts);
      expect(only(changes, 'recordError')).toMatchObject(error && !refund ? [{ attempt: attempts, owner, error }] : []);
    }));

  test('never strands an ordering key: it keeps its head, is blocked by a failure, or is advanced', () =>
    always(({ stream, orderingKey }, end, _isAsked, { state, changes }) => {
      const blocked = only(changes, 'finish')[0]?.blocksKey ?? null;
      expect(blocked).toBe(state === 'Failed' && end.blocksKey ? orderingKey : null);
      const isHeld = state === 'New' || blocked !== null;
      expect(only(changes, 'nudge')).toEqual(isHeld ? [] : nudgesFor(stream, orderingKey));
    }));

  test('keeps an error with the outcome of a failure alone', () =>
    always((_message, { error }, _isAsked, { state, changes }) => {
      for (const outcome of only(changes, 'finish')) expect(outcome.error).toBe(state === 'Failed' ? error : null);
    }));

  test('stops suspecting a message of a crash once an attempt has been spent without one', () =>
    always(({ recovered }, { refund }, _isAsked, { changes }) => {
      for (const wait of only(changes, 'wait')) expect(wait.recovered).toBe(refund ? recovered : false);
    }));

  test('by a release undoes the claim and nothing else', () =>
    holds(
      fc.property(claimed, (message) => {
        const { id, attempts, recovered } = message;
        const changes = [{ kind: 'wait', id, attempts: attempts - 1, recovered, delay: null }];
        expect(settle(message, RELEASE, false)).toEqual({ state: 'New', changes });
      }),
    ));
});

test('a cancel frees the key, and counts a vanished claim only if it was charged', () =>
  holds(
    fc.property(waiting, (message) => {
      const { attempts, token, charged, stream, orderingKey } = message;
      const counted = token === null || charged ? attempts : attempts - 1;
      expect(cancelWaiting(message)).toMatchObject([
        { kind: 'finish', state: 'Cancelled', attempts: counted, error: null, blocksKey: null },
        ...nudgesFor(stream, orderingKey),
      ]);
    }),
  ));

test('a cancel changes a finished message only to free the key that it blocks', () =>
  holds(
    fc.property(finished, (message) => {
      const { id, stream, blocksKey } = message;
      const freed = [{ kind: 'cancelFinished', id }, ...nudgesFor(stream, blocksKey)];
      expect(cancelFinished(message)).toEqual(blocksKey === null ? [] : freed);
    }),
  ));

test('a retry never runs a success again, nor gives a key a second head, nor leaves a parked message unseen', () =>
  holds(
    fc.property(finished, (message) => {
      const { id, state, stream, priority, orderingKey, blocksKey } = message;
      const changes = retry(message);
      if (state === 'Succeeded') return void expect(changes).toEqual([]);
      const [revived] = only(changes, 'revive');
      expect(revived).toMatchObject({ id, priority, orderingKey });
      expect(orderingKey !== null && !revived!.parked).toBe(blocksKey !== null);
      expect(only(changes, 'nudge')).toEqual(revived!.parked ? nudgesFor(stream, orderingKey) : []);
      expect(only(changes, 'forgetCancel')).toMatchObject([{ id }]);
    }),
  ));

test('a deletion frees the key in which the message stood', () =>
  holds(
    fc.property(waiting, finished, (one, other) => {
      expect(erase(one)).toMatchObject([{ id: one.id, isFinished: false }, ...nudgesFor(one.stream, one.orderingKey)]);
      expect(erase(other)).toMatchObject([{ isFinished: true }, ...nudgesFor(other.stream, other.blocksKey)]);
    }),
  ));

test('writing a schedule again never repeats an occurrence, and a second time changes nothing', () => {
  const timing = fc.record({
    cron: fc.constantFrom('@daily', '@hourly'),
    timeZone: fc.constantFrom('UTC', 'Europe/Rome'),
    nextRunAt: fc.nat(20),
  });
  holds(
    fc.property(timing, timing, fc.option(fc.nat(5)), fc.boolean(), (was, wanted, ago, keep) => {
      const lastRunAt = ago === null ? null : was.nextRunAt - 1 - ago;
      const next = upsertedTiming({ ...was, lastRunAt }, wanted, keep);
      expect(next.nextRunAt).toBeGreaterThan(lastRunAt ?? -1);
      expect(next).toMatchObject(keep ? was : { cron: wanted.cron, timeZone: wanted.timeZone });
      expect(upsertedTiming({ ...next, lastRunAt }, { ...wanted, nextRunAt: 99 }, keep)).toEqual(next);
    }),
  );
});
