import { now } from './clock';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
] as const;

export const number = (value: number): string =>
  value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });

export const plural = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** The two largest units, such as `2m 5s`. */
export function duration(ms: number): string {
  if (ms < 999.5) return ms < 0.5 ? '0s' : `${Math.round(ms)}ms`;
  if (ms < 10_000) return `${number(ms / 1000)}s`;
  const index = UNITS.findIndex(([, size]) => ms >= size);
  const [unit, size] = UNITS[index]!;
  const next = UNITS[index + 1];
  const rest = next ? Math.floor((ms % size) / next[1]) : 0;
  return `${Math.floor(ms / size)}${unit}${rest > 0 ? ` ${rest}${next![0]}` : ''}`;
}

export function relative(instant: string): string {
  const ahead = Math.round((Date.parse(instant) - now()) / 1000) * 1000;
  if (ahead === 0) return 'now';
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

/** A date and time, in the browser's time zone unless another is named. */
export function absolute(instant: string, timeZone?: string): string {
  return new Date(instant).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'long', timeZone });
}

/** Shortens a text by cutting out its middle, since texts that start alike mostly differ at their ends. */
export function brief(text: string, length: number): string {
  const characters = [...text];
  if (characters.length <= length) return text;
  return `${characters.slice(0, length * 0.6).join('')} ⋯ ${characters.slice(-length * 0.4).join('')}`;
}

/** The end of an id. The start of a UUIDv7 is a time, which neighbours share. */
export const shortId = (id: string): string => id.slice(-8);
