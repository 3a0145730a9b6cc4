import { CronExpressionParser } from 'cron-parser';
import fc from 'fast-check';
import { nextOccurrences } from '../../lib/jobs/cron';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const settings = { seed: 20270328, numRuns: 400 };

// Among them: changes at midnight, of half an hour and of two hours, and offsets of 30 and 45 minutes.
const ZONES = `Europe/Rome Europe/London Europe/Dublin Atlantic/Azores America/New_York America/St_Johns America/Havana
  America/Santiago America/Nuuk Africa/Cairo Asia/Beirut Asia/Jerusalem Australia/Adelaide Australia/Lord_Howe
  Pacific/Auckland Pacific/Chatham Antarctica/Troll`.split(/\s+/);

/** The clock changes of 2025, each to the half hour. */
const changes = ZONES.flatMap((timeZone) => {
  const formatter = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' });
  const offset = (instant: number) => formatter.format(instant).split('GMT')[1];
  const found: { timeZone: string; at: number }[] = [];
  for (let day = Date.UTC(2025, 0); day < Date.UTC(2026, 0); day += DAY) {
    if (offset(day) === offset(day + DAY)) continue;
    let at = day;
    while (offset(at) === offset(day)) at += 30 * MINUTE;
    found.push({ timeZone, at });
  }
  return found;
});

const change = fc.constantFrom(...changes);
const minutes = fc.constantFrom('0', '15', '30', '59', '*/20', '10,50');
const hours = fc.constantFrom('*', '0', '1', '2', '3', '23', '1-3', '*/2', '0,23');
const nearby = fc.oneof(
  fc.integer({ min: -150, max: 150 }).map((count) => count * MINUTE),
  fc.integer({ min: -26 * 3600, max: 26 * 3600 }).map((count) => count * 1000 + 1),
);

describe('nextOccurrences across the clock changes of many zones', () => {
  it('has two changes to try in each zone', () => {
    expect(changes).toHaveLength(ZONES.length * 2);
  });

  it('answers from any instant as it does when chained from days earlier', () => {
    const property = fc.property(change, minutes, hours, nearby, ({ timeZone, at }, minute, hour, distance) => {
      const cron = `${minute} ${hour} * * *`;
      const after = new Date(at + distance);
      let [chained] = nextOccurrences(cron, { timeZone, after: new Date(at - 3 * DAY) });
      while (chained! <= after) [chained] = nextOccurrences(cron, { timeZone, after: chained });
      expect(nextOccurrences(cron, { timeZone, after })).toEqual([chained]);
    });
    fc.assert(property, settings);
  });

  it('fires a daily schedule once a day', () => {
    const hour = fc.constantFrom(0, 1, 2, 3, 4, 22, 23);
    const property = fc.property(change, fc.nat(59), hour, ({ timeZone, at }, minute, hour) => {
      const after = new Date(at - 3 * DAY);
      const dates = nextOccurrences(`${minute} ${hour} * * *`, { timeZone, after, count: 6 }).map(Number);
      const gaps = dates.slice(1).map((date, index) => date - dates[index]!);
      const uneven = gaps.filter((gap) => gap !== DAY);
      expect(uneven).toHaveLength(1);
      expect(Math.abs(uneven[0]! - DAY)).toBeLessThanOrEqual(2 * HOUR);
    });
    fc.assert(property, settings);
  });

  it('fires an every-minute schedule at the next minute', () => {
    const property = fc.property(change, nearby, ({ timeZone, at }, distance) => {
      const dates = nextOccurrences('* * * * *', { timeZone, after: new Date(at + distance) });
      expect(dates).toEqual([new Date((Math.floor((at + distance) / MINUTE) + 1) * MINUTE)]);
    });
    fc.assert(property, settings);
  });
});

describe('nextOccurrences in zones with no clock change', () => {
  it('agrees with the search of cron-parser', () => {
    const fields = fc.tuple(
      fc.constantFrom('0', '*', '*/25', '59'),
      minutes,
      hours,
      fc.constantFrom('*', '?', '1', '15,L', '*/10', '28-31'),
      fc.constantFrom('*', '2', 'JAN-MAR', '*/5'),
      fc.constantFrom('*', '?', '0', '7', 'MON-FRI', '5-7', '5L', '7L', '1,3L', '2#3', '7#1'),
    );
    const zone = fc.constantFrom('UTC', 'Asia/Kathmandu', 'Pacific/Honolulu', 'Pacific/Kiritimati');
    const property = fc.property(fields, zone, fc.nat(3000 * 24), (parts, timeZone, hour) => {
      const [cron, after] = [parts.join(' '), new Date(Date.UTC(2025, 0) + hour * (HOUR + 1234))];
      const expected = CronExpressionParser.parse(cron, { tz: timeZone, currentDate: after }).take(3);
      expect(nextOccurrences(cron, { timeZone, after, count: 3 })).toEqual(expected.map((date) => date.toDate()));
    });
    fc.assert(property, { ...settings, numRuns: 150 });
  });
});
