import { ConfigurationError, nextOccurrences } from 'typeorm-outbox';

const after = new Date('2027-01-01T00:00:00Z');
const daysOf = (cron: string, count: number) =>
  nextOccurrences(cron, { after, count }).map((date) => date.toISOString().slice(5, 10));

describe('LW', () => {
  // In 2027, January and February end on a Sunday, March on a Wednesday, April on a Friday and July on a Saturday.
  test.each([
    ['0 9 15,LW * *', ['01-15', '01-29', '02-15', '02-26', '03-15', '03-31']],
    ['0 9 LW * *', ['01-29', '02-26', '03-31', '04-30', '05-31', '06-30', '07-30']],
    ['0 0 9 LW,L * ?', ['01-29', '01-31', '02-26', '02-28', '03-31', '04-30']],
    ['0 9 30,LW FEB *', ['02-26', '02-29']],
    ['0 9 LW * 1#1', ['01-04', '01-29', '02-01', '02-26']],
  ])('in %s is the last day from Monday to Friday', (cron, days) => {
    expect(daysOf(cron, days.length)).toEqual(days);
  });

  test('fires once in every month of 28 years, on a weekday that no other follows', () => {
    const expected = Array.from({ length: 28 * 12 }, (_, month) => {
      const date = new Date(Date.UTC(2027, month + 1, 0, 9));
      while ([0, 6].includes(date.getUTCDay())) date.setUTCDate(date.getUTCDate() - 1);
      return date;
    });
    expect(nextOccurrences('0 9 LW * *', { after, count: expected.length })).toEqual(expected);
  });
});

test.each([
  ['0 9 1,15W * *', '15W', 'day of month'],
  ['0 9 W * *', 'W', 'day of month'],
  ['0 9 1,L-2 * *', 'L-2', 'day of month'],
  ['0 9 1,LW-2 * *', 'LW-2', 'day of month'],
  ['0 9 1,5L * *', '5L', 'day of month'],
  ['0 9 L/2 * *', 'L/2', 'day of month'],
  ['0 9 5C * *', '5C', 'day of month'],
  ['0 9 * * 1,L', 'L', 'day of week'],
  ['0 9 * * 1,LW', 'LW', 'day of week'],
  ['0 9 * * 1-5L', '1-5L', 'day of week'],
  ['0 9 * * 1#1,3#2', '1#1', 'day of week'],
  ['0 9 * * 1,3#2', '3#2', 'day of week'],
  ['0 9 * * 5#-1', '5#-1', 'day of week'],
  ['0 9 * * 5#L', '5#L', 'day of week'],
  ['0 9 * * +MON', '+MON', 'day of week'],
  ['0 9 * 1,L *', 'L', 'month'],
  ['0 1,L * * *', 'L', 'hour'],
  ['0~30 9 * * *', '0~30', 'minute'],
  ['R 0 9 * * *', 'R', 'second'],
])('%s is refused for its %s, whatever cron-parser makes of it', (cron, item, field) => {
  expect(() => daysOf(cron, 1)).toThrow(ConfigurationError);
  expect(() => daysOf(cron, 1)).toThrow(`'${item}' is not supported in the ${field} field, which takes`);
});

test.each([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
  ['@minutely', '* * * * *'],
  ['@secondly', '* * * * * *'],
  ['@weekdays', '0 0 * * 1-5'],
  ['@weekends', '0 0 * * 0,6'],
  ['0 9 * * FRIL,monL', '0 9 * * 1L,5L'],
  ['0 9 * * mon#2', '0 9 * * 1#2'],
  ['0 9 * * *#2', '0 9 8-14 * *'],
  ['0 9 ?/10 * *', '0 9 1,11,21,31 * *'],
  ['05/20 09 * Jan-mar/2 *', '5,25,45 9 * 1,3 *'],
])('%s fires as %s does', (cron, plain) => {
  expect(nextOccurrences(cron, { after, count: 20 })).toEqual(nextOccurrences(plain, { after, count: 20 }));
});
