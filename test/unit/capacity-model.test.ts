import assert from 'node:assert';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { createModel, ISOLATED, MAX_ATTEMPTS, type Run } from './fixtures/capacity-model';

const few = <T>(item: fc.Arbitrary<T>) => fc.array(item, { minLength: 1, maxLength: 3 });
const small = fc.integer({ min: 1, max: 4 });
const types = few(
  fc.record({ transactional: fc.boolean(), maxConcurrency: fc.option(small, { nil: undefined, freq: 2 }) }),
);
const consumers = few(fc.record({ maxConcurrentHandlers: small, prefetch: fc.constantFrom(0, 0, 1, 6, 40) }));
const steps = fc.array(
  fc.record({
    kind: fc.constantFrom('enqueue', 'answer', 'answer', 'advance', 'advance', 'advance', 'advance'),
    pick: fc.nat(999),
    rows: fc.array(
      fc.record({ type: fc.nat(5), crashes: fc.constantFrom(0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 3, ISOLATED) }),
      { maxLength: 12 },
    ),
  }),
  { minLength: 20, maxLength: 80 },
);

test('no limit is exceeded, nothing waits that could start, and in the end all has run and is given back', async () => {
  let started = 0;
  const property = fc.asyncProperty(small, types, consumers, steps, async (poolSize, types, consumers, steps) => {
    const { routes, capacity, limits, streams } = createModel(poolSize, types, consumers);
    const connections = Math.max(poolSize - 1, 1);
    const runs = () => streams.flatMap((stream) => stream.runs);
    const holding = (part: Run['holds'][number]) => runs().filter(({ holds }) => holds.includes(part));
    const isExhausted = ({ row }: Run) => row.crashes > MAX_ATTEMPTS;
    const isSuspect = (run: Run) => run.row.crashes > 0 && !isExhausted(run);
    const wantsConnection = (run: Run) => run.row.route.transactional && !isExhausted(run);

    /** Whether these runs could go on side by side, by the limits as a user set them. */
    const fit = (of: (part: Run['holds'][number]) => Run[]) => {
      const suspects = of('quarantine').filter(isSuspect);
      const ofType = (n: number) => of('typeLimit').filter((run) => run.row.route === routes[n] && !isExhausted(run));
      return (
        streams.every(
          (s) => of('slot').filter(({ stream }) => stream === s).length <= s.settings.maxConcurrentHandlers,
        ) &&
        of('connection').filter(wantsConnection).length <= connections &&
        types.every(({ maxConcurrency = Infinity }, n) => ofType(n).length <= maxConcurrency) &&
        (of('quarantine').length <= 1 || suspects.every(({ row }) => row.crashes !== ISOLATED)) &&
        (suspects.length <= 1 || suspects.every(({ row }) => row.crashes < MAX_ATTEMPTS))
      );
    };

    const serveAndCheck = async () => {
      capacity.dispatch();
      for (let turn = 0; turn < 100 && holding('typeLimit').some(({ starts }) => starts === 0); turn++)
        await nextTurn();
      assert(
        holding('typeLimit').every(({ starts }) => starts === 1),
        'Each granted run starts once.',
      );
      assert(fit(holding), 'No limit is exceeded.');
      assert(capacity.connections.free >= 0, 'No more connections are set aside than there are.');
      for (const { runs, slots, settings } of streams) {
        assert.equal(slots.buffered, runs.filter(({ isWaiting }) => isWaiting).length);
        const withPayload = runs.filter((run) => !(run.isWaiting && isSuspect(run)) && run.row.crashes === 0);
        assert(withPayload.length <= settings.maxConcurrentHandlers + settings.prefetch, 'The buffer is bounded.');
      }
      // A claim that is under way has things set aside, for which others may have to wait.
      if (streams.some(({ planned }) => planned)) return;
      const waiting = runs().filter(({ isWaiting }) => isWaiting);
      // All the others wait for the sake of an isolated run.
      const isolated = waiting.filter(({ row }) => row.crashes === ISOLATED);
      for (const run of isolated.length > 0 ? isolated : waiting)
        assert(!fit((part) => [...holding(part), run]), 'Nothing waits that could start.');
    };

    for (const { kind, pick, rows } of steps) {
      const stream = streams[pick % streams.length]!;
      if (kind === 'enqueue')
        stream.due.push(...rows.map(({ type, crashes }) => ({ route: routes[type % routes.length]!, crashes })));
      else if (kind === 'advance') runs()[pick % runs().length]?.advance();
      else if (stream.planned) stream.answer();
      await serveAndCheck();
    }
    for (;;) {
      const [claiming, run] = [streams.find(({ planned }) => planned), holding('typeLimit')[0]];
      if (claiming) claiming.answer();
      else if (run) for (started++; run.holds.length > 0;) run.advance();
      else break;
      await serveAndCheck();
    }

    for (const { due, runs, slots } of streams) {
      const left = { due: due.length, runs: runs.length, running: slots.running, connections: slots.connections };
      expect(left).toEqual({ due: 0, runs: 0, running: 0, connections: 0 });
    }
    for (const route of routes) expect(limits.ofRoute(route).typeLimit?.taken ?? 0).toBe(0);
    expect(capacity.connections.taken).toBe(0);
    expect(limits.quarantine.admits('isolated')).toBe(true);
  });

  await fc.assert(property, { seed: 13, numRuns: 150 });
  expect(started).toBeGreaterThan(1000);
});
