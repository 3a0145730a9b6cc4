import { startChild } from '../support/child';
import { dialect } from '../support/database';
import { useHarness } from '../support/harness';

const harness = useHarness();

const SMALL = [
  ["a throttle's name", /200/],
  ["a step's name", /200/],
  ["a signal's name", /200/],
  ["a subscription's name", /200/],
  ['a group', /255/],
  ['an idempotency key', /255/],
  ['an idempotency window', /to 36525d/],
  ["a throttle's concurrency", /100,?000/],
  ["a rate's max", /100,?000/],
  ["a rate's period", /to 31d/],
  ["a result's size", /maxPayloadBytes/],
  ["a result's depth", /100 levels/],
  ["a step's result", /maxPayloadBytes/],
  ["a signal's size", /maxPayloadBytes/],
  ["a signal's depth", /100 levels/],
  ["a batch's wait", /to 1h/],
  ["a filter's ids", /1,?000/],
] as const;

const LARGE = [
  ["a batch's size", /5,?000/],
  ["a workflow's steps", /10,?000 steps/],
  ["a map's children", /100,?000 children/],
] as const;

async function tryOut(limits: readonly (readonly [string, RegExp])[]) {
  const child = startChild(
    harness,
    require.resolve('./fixtures/limit-trials'),
    {},
    { NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --max-old-space-size=512` },
  );
  await child.says('ready');
  const outcomes: object[] = [];
  for (const [name] of limits) {
    for (const times of [1, 10]) {
      child.send([name, times]);
      await child.says(`${name} × ${times}`);
    }
    outcomes.push({ name, atLimit: child.said.at(-4), atTenTimes: child.said.at(-2) });
  }
  expect(outcomes).toEqual(
    limits.map(([name, refusal]) => ({ name, atLimit: 'works', atTenTimes: expect.stringMatching(refusal) })),
  );
}

describe('in 512 MB, a limit can be used to the full, and ten times as much is refused', () => {
  test('names, sizes and durations', () => tryOut(SMALL), 180_000);

  // What these bound is the worker's memory, which is the same on every database.
  if (dialect === 'postgres') test.each(LARGE)('%s', (name, refusal) => tryOut([[name, refusal]]), 180_000);
});
