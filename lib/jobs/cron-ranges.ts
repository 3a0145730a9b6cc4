/**
 * The month and the day of the week, which end an expression: the names of their values, and the number of the first
 * value.
 */
const CYCLES = [
  { names: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' '), first: 1 },
  { names: 'sun mon tue wed thu fri sat'.split(' '), first: 0 },
];
const RANGE = /^([a-z]{3}|\d+)-([a-z]{3}|\d+)(?:\/([1-9]\d*))?$/i;

/**
 * Rewrites ranges that run over the end of the week or the year, such as SAT-SUN and NOV-FEB, as lists, since
 * cron-parser refuses such ranges.
 */
export function unwrapRanges(cron: string): string {
  const fields = cron.split(' ');
  if (fields.length < CYCLES.length) return cron;
  const unwrapped = fields.splice(-CYCLES.length).map((field, index) =>
    field
      .split(',')
      .map((item) => unwrap(item, CYCLES[index]!))
      .join(','),
  );
  return [...fields, ...unwrapped].join(' ');
}

function unwrap(item: string, { names, first }: (typeof CYCLES)[number]): string {
  const [, start = '', end = '', step = 1] = RANGE.exec(item) ?? [];
  const positionOf = (text: string): number =>
    /^\d/.test(text) ? Number(text) - first : names.indexOf(text.toLowerCase());
  const from = positionOf(start);
  const to = positionOf(end);
  // The highest number of each field equals its count of names: 12 for December, and 7 for Sunday, which is also 0. An
  // item that is out of bounds is left as it is, for cron-parser to refuse.
  if (to < 0 || from <= to || from + first > names.length) return item;
  const values: number[] = [];
  for (let at = from; at <= to + names.length; at += Number(step)) values.push((at % names.length) + first);
  return values.join(',');
}
