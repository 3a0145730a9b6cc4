import fc from 'fast-check';
import { ConfigurationError, defineMessage, defineThrottle } from 'typeorm-outbox';
import { groupIdOf } from '../../lib/enqueue/groups';
import { roomOf } from '../../lib/throttles/meters';
import { Rules, WHOLE } from '../../lib/throttles/rules';
import { parseState, stateText } from '../../lib/throttles/state';
import { WalkSizer } from '../../lib/throttles/walk-sizer';
import { creditorsOf, deal, hasPassed } from '../../lib/throttles/turns';
import { violations } from '../database/fixtures/throttle-checker';

const options = { seed: 20_270_115, numRuns: 300 };
const from = (min: number, max: number) => fc.integer({ min, max });
const rate = fc.record({ max: from(1, 9), per: from(10, 99) });
const limits = fc.record({ concurrency: from(1, 9), rate }, { requiredKeys: [] });
const lifted = fc.record({ concurrency: fc.option(from(1, 9)), rate: fc.option(rate) }, { requiredKeys: [] });

describe('defineThrottle', () => {
  test.each([
    [{ concurrency: 0 }, 'concurrency'],
    [{ concurrency: -1 }, 'concurrency'],
    [{ concurrency: 1.5 }, 'concurrency'],
    [{ concurrency: NaN }, 'concurrency'],
    [{ concurrency: null }, 'concurrency'],
    [{ concurrency: 100_001 }, /concurrency.*100,?000/],
    [{ concurency: 1 }, 'concurency'],
    [{ rate: 10 }, 'rate'],
    [{ rate: { max: 10 } }, 'rate.per'],
    [{ rate: { max: 0, per: '1s' } }, 'rate.max'],
    [{ rate: { max: 1, per: '9ms' } }, 'rate.per'],
    [{ rate: { max: 1, per: '32d' } }, 'rate.per'],
    [{ rate: { max: 1, per: '1M' } }, /rate.per.*minutes, not months.*'30d'/],
    [{ rate: { max: 1, per: 'soon' } }, 'rate.per'],
    [{ rate: { max: 1, per: '1s', burst: 2 } }, 'burst'],
    [{ perGroup: { concurrency: 0 } }, 'perGroup.concurrency'],
    [{ perGroup: { perGroup: {} } }, 'perGroup'],
  ])('refuses %j, and names the throttle and the field', (given, field) => {
    const define = () => defineThrottle('partner', given as never);

    for (const expected of [ConfigurationError, "Bad throttle 'partner'", field]) expect(define).toThrow(expected);
  });

  test.each(['', 'n'.repeat(201), undefined])('refuses a bad name (%#)', (name) => {
    expect(() => defineThrottle(name!)).toThrow('The name of a throttle');
  });

  test.each([
    [10, 10],
    [' 30 seconds ', 30_000],
    ['31d', 31 * 86_400_000],
  ])('takes the period %j', (per, millis) => {
    expect(defineThrottle('partner', { rate: { max: 100_000, per } }).rate).toEqual({ max: 100_000, per: millis });
  });

  test.each([undefined, 'partner', { concurrency: 1 }])(
    'is the only source of a throttle, and %j is none',
    (throttle) => {
      expect(() => defineMessage('call', { throttle: throttle as never })).toThrow(/'call'.*throttle/);
    },
  );
});

describe('deal', () => {
  const groupsOf = (types: string[]) =>
    fc
      .array(fc.record({ room: from(1, 6), types: fc.array(fc.constantFrom(...types), { maxLength: 6 }) }))
      .map((groups) =>
        groups.map(({ room, types }, g) => ({
          groupId: `${g}`,
          room,
          heads: types.map((type, n) => ({ id: `${g}/${n}`, type })),
        })),
      );
  const rounds = fc.constantFrom(1, Infinity);

  test('keeps every limit, and leaves out nothing that they allow', () => {
    const property = fc.property(groupsOf(['x', 'y']), from(1, 30), rounds, from(0, 9), (groups, most, rounds, xs) => {
      const chosen = deal(groups, most, rounds, new Map(Object.entries({ x: xs, y: 99 })));
      const isChosen = ({ id }: { id: string }) => chosen.some((one) => one.id === id);
      const taken = groups.flatMap(({ heads }) => heads.filter(isChosen));
      const xsLeft = xs - taken.filter(({ type }) => type === 'x').length;

      expect(taken).toHaveLength(chosen.length);
      expect(Math.min(most - chosen.length, xsLeft)).toBeGreaterThanOrEqual(0);
      for (const { heads, room } of groups) {
        const spare = Math.min(room, rounds) - heads.filter(isChosen).length;
        expect(spare).toBeGreaterThanOrEqual(0);
        if (spare === 0 || chosen.length === most) continue;
        expect(heads.filter((head) => !isChosen(head) && (head.type === 'y' || xsLeft > 0))).toEqual([]);
      }
    });
    fc.assert(property, options);
  });

  test('gives each group its first message before any gets its second', () => {
    const property = fc.property(groupsOf(['x']), from(1, 30), (groups, most) => {
      const inRounds = [0, 1, 2, 3, 4, 5].flatMap((n) =>
        groups.flatMap(({ heads, room }) => (n < room && heads[n]?.id) || []),
      );

      expect(deal(groups, most, Infinity, new Map([['x', 99]])).map(({ id }) => id)).toEqual(inRounds.slice(0, most));
    });
    fc.assert(property, options);
  });
});

test('a walk has passed exactly the groups that it steps on, round the end too', () => {
  const property = fc.property(from(0, 9), from(1, 10), from(0, 9), (start, steps, point) => {
    const stepped = Array.from({ length: steps }, (_, n) => (start + n + 1) % 10);

    expect(hasPassed(`${start}`, `${stepped.at(-1)}`, `${point}`)).toBe(stepped.includes(point));
  });
  fc.assert(property, options);
});

test('some lane always owes no other a share, so that they cannot all wait', () => {
  const lane = fc.record({
    stream: fc.constant('s'),
    after: fc.constant(WHOLE),
    servedAt: from(0, 5),
    wantsUntil: from(0, 9),
  });
  const property = fc.property(fc.array(lane, { minLength: 1 }), from(0, 9), (all, now) => {
    const lanes = Object.fromEntries(all.entries());

    expect(Object.keys(lanes).some((key) => creditorsOf({ places: [], lanes }, key, now).length === 0)).toBe(true);
    for (const key in lanes) expect(creditorsOf({ places: [], lanes }, key, 9)).toEqual([]);
  });
  fc.assert(property, options);
});

test('the room is the most that breaks no limit, and none comes with its reason', () => {
  const meter = fc.record({
    running: from(0, 12),
    started: from(0, 12),
    firstStart: from(0, 200),
    heldUntil: fc.option(from(101, 200), { freq: 2 }),
  });
  const property = fc.property(limits, meter, (limits, meter) => {
    const fits = (more: number) =>
      meter.heldUntil === null &&
      meter.running + more <= (limits.concurrency ?? Infinity) &&
      meter.started + more <= (limits.rate?.max ?? Infinity);
    const { count, heldBackBy, until } = roomOf(limits, meter, 100);

    for (let more = 1; more < 12; more++) expect(more <= count).toBe(fits(more));
    expect(heldBackBy !== undefined).toBe(count === 0);
    if (heldBackBy === 'rate') expect(until).toBeLessThanOrEqual(100 + limits.rate!.per);
  });
  fc.assert(property, options);
});

test('each field comes from the nearest override that names it, and null lifts it', () => {
  const property = fc.property(limits, limits, lifted, lifted, lifted, (whole, perGroup, ofWhole, ofAll, ofOne) => {
    const rules = new Rules({ ...whole, perGroup }, [
      { group: 'one', limits: ofOne },
      { group: null, limits: { ...ofWhole, perGroup: ofAll } },
    ]);
    const merged = (...layers: object[]) =>
      Object.fromEntries(Object.entries(Object.assign({}, ...layers)).filter(([, value]) => value !== null));

    expect(rules.of(WHOLE)).toEqual(merged(whole, ofWhole));
    expect(rules.of(groupIdOf('other'))).toEqual(merged(perGroup, ofAll));
    expect(rules.of(groupIdOf('one'))).toEqual(merged(perGroup, ofAll, ofOne));
  });
  fc.assert(property, options);
});

test('the places of a throttle come back from its row as they were', () => {
  const place = fc.record({ id: fc.uuid(), token: fc.constantFrom('a', 'b', 'c'), groupId: fc.uuid() });
  const property = fc.property(fc.array(place), (places) => {
    const read = parseState(stateText({ places, lanes: {} })).places;

    expect(read).toHaveLength(places.length);
    expect(read).toEqual(expect.arrayContaining(places));
  });
  fc.assert(property, options);
});

test('whatever walks have found, the next reads at least one row and at most 5,000, of at most 400 groups', () => {
  const step = fc.record({
    wanted: from(1, 10_000),
    perGroup: fc.oneof(from(1, 9), fc.constant(Infinity)),
    all: from(0, 900),
    open: from(0, 400),
  });
  const property = fc.property(fc.array(step), (steps) => {
    const walkSizer = new WalkSizer();
    for (const { wanted, perGroup, all, open } of steps) {
      const { groups, each } = walkSizer.next(wanted, perGroup);
      expect([groups, each].every((count) => Number.isInteger(count) && count >= 1)).toBe(true);
      expect(groups <= 400 && groups * each <= 5000).toBe(true);
      walkSizer.learn(groups, Math.min(groups, all), Math.min(groups, all, open));
    }
  });
  fc.assert(property, options);
});

test("the checker of the processes' runs finds one start too many, and passes runs at the limits", () => {
  const limits = { concurrency: 2, rate: { max: 3, per: 100 }, perGroup: { concurrency: 1 } };
  const run = (group: string, start: number, end: number) => ({ group, start, end });
  const runs = [run('a', 0, 50), run('b', 10, 60), run('a', 50, 70), run('b', 100, 150)];

  expect(violations(runs, limits)).toEqual([]);
  expect(violations([...runs, run('c', 99, 99)], limits)).toEqual(['all: 4 in 100 ms']);
  expect(violations([...runs, run('b', 149, 160)], limits)).toEqual(['b: 2 at once']);
  expect(violations([run('a', 0, 9), run('b', 1, 9), run('c', 8, 9)], limits)).toEqual(['all: 3 at once']);
});
