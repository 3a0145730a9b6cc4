import fc from 'fast-check';
import { judge, type Completion } from '../../lib/lifecycle/verdict';
import { NonRetryableError, RetryAfterError } from '../../lib/support/handler-errors';

const holds = <T>(property: fc.IPropertyWithHooks<T>) => fc.assert(property, { seed: 13, numRuns: 500 });
const delay = fc.nat(3_600_000);
const policy = fc.record({
  maxAttempts: fc.integer({ min: 1, max: 8 }),
  backoff: fc.constantFrom('fixed', 'exponential', 'exponentialWithJitter'),
  baseDelay: delay,
  maxDelay: delay,
});
const attempt = fc.integer({ min: 1, max: 10 });
const error = fc.string().map((text) => new Error(text));
const ordinary = fc.oneof(error, fc.anything());
const thrown = fc.oneof(
  ordinary,
  fc.constant(new NonRetryableError('no')),
  delay.map((wait) => new RetryAfterError('later', wait)),
);
const failure = fc.record({ kind: fc.constant('threw'), error: thrown, isFinal: fc.boolean() });
const postponement = fc.oneof(
  fc.record({ kind: fc.constant('snoozed'), error, delay }),
  fc.record({ kind: fc.constant('released'), delay: fc.option(delay, { nil: undefined }) }),
);
const completion: fc.Arbitrary<Completion> = fc.oneof(
  failure,
  postponement,
  fc.record({ kind: fc.constant('returned'), value: fc.anything() }),
  fc.record({ kind: fc.constant('cancelled'), hasRun: fc.boolean() }),
  fc.record({ kind: fc.constant('exhausted'), error }),
);

test('only a return succeeds, only a cancel cancels, and only a message that waits has a delay', () =>
  holds(
    fc.property(completion, attempt, policy, (ended, number, retry) => {
      const verdict = judge(ended, number, retry);
      expect(verdict.state === 'Succeeded').toBe(ended.kind === 'returned');
      expect(verdict.state === 'Cancelled').toBe(ended.kind === 'cancelled');
      if (verdict.state !== 'New') expect(verdict.delay).toBeNull();
    }),
  ));

test('an attempt is spent exactly when handlers ran and were not put off', () =>
  holds(
    fc.property(completion, attempt, policy, (ended, number, retry) => {
      const hasRun = ended.kind === 'cancelled' ? ended.hasRun : ['returned', 'threw'].includes(ended.kind);
      expect(judge(ended, number, retry).refund).toBe(!hasRun);
    }),
  ));

test('every failure, whatever was thrown, has an error that can be stored, and nothing else has one', () =>
  holds(
    fc.property(completion, attempt, policy, (ended, number, retry) => {
      const { error } = judge(ended, number, retry);
      if (ended.kind !== 'threw' && ended.kind !== 'exhausted') return void expect(error).toBeNull();
      expect(JSON.parse(JSON.stringify(error))).toMatchObject({
        name: expect.any(String),
        message: expect.any(String),
      });
    }),
  ));

test('a snooze or a release waits as long as it asks, even on the last attempt', () =>
  holds(
    fc.property(postponement, attempt, policy, (ended, number, retry) => {
      expect(judge(ended, number, retry)).toMatchObject({ state: 'New', delay: ended.delay ?? null });
    }),
  ));

test('a final or non-retryable error, and a vanished last attempt, fail whatever is left of the budget', () =>
  holds(
    fc.property(thrown, attempt, policy, (error, number, retry) => {
      const ends: Completion[] = [
        { kind: 'threw', error, isFinal: true },
        { kind: 'threw', error: new NonRetryableError('no') },
        { kind: 'exhausted', error: new Error('gone') },
      ];
      for (const ended of ends) expect(judge(ended, number, retry).state).toBe('Failed');
    }),
  ));

test("a retry waits no longer than the policy's cap, unless its error names the wait", () =>
  holds(
    fc.property(ordinary, delay, attempt, policy, (error, wait, number, given) => {
      const retry = { ...given, maxAttempts: number + 1 };
      const usual = judge({ kind: 'threw', error }, number, retry).delay;
      expect(usual).toBeGreaterThanOrEqual(0);
      expect(usual).toBeLessThanOrEqual(retry.maxDelay);
      expect(judge({ kind: 'threw', error: new RetryAfterError('later', wait) }, number, retry).delay).toBe(wait);
    }),
  ));

test('a message that keeps failing ends after exactly maxAttempts errors, however often it is put off between', () =>
  holds(
    fc.property(fc.array(fc.array(postponement), { minLength: 8 }), ordinary, policy, (gaps, error, retry) => {
      let attempts = 0;
      let errors = 0;
      for (const ended of gaps.flatMap((gap): Completion[] => [...gap, { kind: 'threw', error }])) {
        const { state, refund } = judge(ended, ++attempts, retry);
        attempts -= Number(refund);
        errors += Number(ended.kind === 'threw');
        if (state !== 'New') return void expect([state, errors]).toEqual(['Failed', retry.maxAttempts]);
      }
      throw new Error('It never ended.');
    }),
  ));
