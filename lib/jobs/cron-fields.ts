// Reads a cron expression into the plain data that the search in cron.ts understands. cron-parser expands the lists,
// ranges and names, but an application may install any later version of it, and those learn new syntax. The search
// would pass over a value that it does not know, so that `1,15W` would fire only on the 1st. Therefore the syntax is
// decided here: each item of a field must match our own pattern before cron-parser sees it.
import { CronExpressionParser } from 'cron-parser';
import { ConfigurationError } from '../contracts/errors';
import { describeError } from '../support/describe-error';
import { quote } from '../support/text';
import { unwrapRanges } from './cron-ranges';

/** What an expression matches. Seconds, minutes and hours are in ascending order, and Sunday is 0. */
export interface CronFields {
  /** The expression, for error messages. */
  readonly cron: string;
  readonly seconds: readonly number[];
  readonly minutes: readonly number[];
  readonly hours: readonly number[];
  readonly months: readonly number[];
  readonly daysOfMonth: readonly number[];
  /** `L`: the last day of the month. */
  readonly lastDay: boolean;
  /** `LW`: the last day of the month that is from Monday to Friday. */
  readonly lastWorkday: boolean;
  readonly daysOfWeek: readonly number[];
  /** The 2 of `MON#2`, which limits `daysOfWeek` to their second occurrence in the month. */
  readonly nthInMonth: number | undefined;
  /** The 5 of `5L`: days of the week that match only at their last occurrence in the month. */
  readonly lastDaysOfWeek: readonly number[];
  /** Whether both day fields are set. By the convention of cron, a day then has to match only one of them. */
  readonly eitherDay: boolean;
}

const SHORTHANDS = new Map([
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
]);

const NUMBER = '\\d+';
const MONTH = '(\\d+|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)';
const WEEKDAY = '(\\d+|sun|mon|tue|wed|thu|fri|sat)';

/** Matches a wildcard, a value or a range, each with or without a step, or else one of the field's special forms. */
function itemPattern(value: string, ...special: string[]): RegExp {
  return new RegExp(`^(${[`([*?]|${value}(-${value})?)(/\\d+)?`, ...special].join('|')})$`, 'i');
}

const FIELDS = [
  { name: 'second', size: 60, item: itemPattern(NUMBER), examples: '5, 0-30 and */15' },
  { name: 'minute', size: 60, item: itemPattern(NUMBER), examples: '5, 0-30 and */15' },
  { name: 'hour', size: 24, item: itemPattern(NUMBER), examples: '5, 9-17 and */2' },
  { name: 'day of month', size: 31, item: itemPattern(NUMBER, 'L', 'LW'), examples: '5, 1-15, */2, L and LW' },
  { name: 'month', size: 12, item: itemPattern(MONTH), examples: '5, JAN-JUN and */3' },
  {
    name: 'day of week',
    size: 7,
    item: itemPattern(WEEKDAY, `${WEEKDAY}L`),
    examples: '5, MON-FRI, */2 and 5L, or else a single day such as 1#2',
  },
];

/** A whole day of week field such as `MON#2`, which cannot be part of a list. */
const NTH_IN_MONTH = new RegExp(`^([*?]|${WEEKDAY})#\\d+$`, 'i');

/** Reads an expression whose fields are separated by single spaces, or throws a `ConfigurationError`. */
export function parseCronFields(cron: string): CronFields {
  const parts = (SHORTHANDS.get(cron) ?? cron).split(' ');
  let problem = findProblem(cron, parts);
  try {
    if (!problem) return { cron, ...expand(parts) };
  } catch (error) {
    problem = describeError(error).message;
    if (problem.includes('explicit day of month')) problem = 'it never fires, because none of its months has that day';
    else if (problem.startsWith('Invalid range')) problem += '; write a range that wraps as two, such as 22-23,0-2';
  }
  throw new ConfigurationError(`Invalid cron expression ${quote(cron)}: ${problem}.`);
}

/**
 * Describes the first part that the search does not support, or that would fire at times which the author did not mean.
 */
function findProblem(cron: string, parts: string[]): string | undefined {
  if (cron === '') return "it is empty; give 5 fields, such as '0 9 * * *'";
  if (/^@\w+$/.test(cron) && !SHORTHANDS.has(cron)) {
    return 'it is not a known shorthand, such as @hourly, @daily or @monthly';
  }
  if (parts.length !== 5 && parts.length !== 6) {
    return `it needs 5 fields (minute, hour, day of month, month, day of week) or 6 (second first), not ${parts.length}`;
  }
  for (const [index, { name, size, item, examples }] of FIELDS.slice(-parts.length).entries()) {
    const part = parts[index] ?? '';
    if (/(?<![a-z])H(?![a-z])/i.test(part)) return `H in the ${name} field picks a new value each time; give a number`;
    if (part.includes('?') && !name.startsWith('day')) return `? is for the two day fields; use * in the ${name} field`;
    for (const [, step] of part.matchAll(/\/(\d+)/g)) {
      if (Number(step) > size) return `the step ${step} does not fit the ${name} field, which restarts after ${size}`;
    }
    if (name === 'day of week' && NTH_IN_MONTH.test(part)) continue;
    const unknown = part.split(',').find((text) => !item.test(text));
    if (unknown !== undefined) {
      return `${quote(unknown)} is not supported in the ${name} field, which takes a list of items such as ${examples}`;
    }
  }
  return undefined;
}

function expand(parts: string[]): Omit<CronFields, 'cron'> {
  const dateItems = parts.at(-3)!.toUpperCase().split(',');
  const lastDay = dateItems.includes('L');
  const lastWorkday = dateItems.includes('LW');
  // Only newer versions of cron-parser know LW. An L stands in for it, so that the field is neither empty nor impossible.
  const dates = dateItems.filter((item) => item !== 'L' && item !== 'LW').concat(lastDay || lastWorkday ? 'L' : []);
  const expression = unwrapRanges(parts.with(-3, dates.join(',')).join(' '));
  const { fields } = CronExpressionParser.parse(expression, { tz: 'UTC' });
  const { second, minute, hour, dayOfMonth, month, dayOfWeek } = fields;
  const weekdays: readonly (number | string)[] = dayOfWeek.values;
  return {
    seconds: second.values,
    minutes: minute.values,
    hours: hour.values,
    months: month.values,
    daysOfMonth: dayOfMonth.values.filter((value) => typeof value === 'number'),
    lastDay,
    lastWorkday,
    daysOfWeek: weekdays.filter((value) => typeof value === 'number').map((value) => value % 7),
    nthInMonth: dayOfWeek.nthDay || undefined,
    lastDaysOfWeek: weekdays.filter((value) => typeof value === 'string').map((value) => parseInt(value, 10) % 7),
    eitherDay: !dayOfMonth.isWildcard && !dayOfWeek.isWildcard,
  };
}
