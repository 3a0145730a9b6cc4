import Table from 'cli-table3';
import ms from 'ms';
import type { ErrorInfo } from '../index';

export type Cell = string | number | undefined;

/** Characters that could move the cursor, recolour the terminal or reorder a line. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]/gu;
const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];
const PLAIN = {
  chars: { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: '  ' },
  style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
};

/**
 * Escapes a text so that it is one line, which a terminal shows and does not obey. The escapes are also valid inside a
 * JSON string.
 */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Aligned columns. Those that hold numbers are aligned to the right. */
export function table(head: readonly string[], rows: readonly Cell[][]): string {
  const colAligns = head.map((_, i) => (rows.some((row) => typeof row[i] === 'number') ? 'right' : 'left'));
  const lines = new Table({ ...PLAIN, head: [...head], colAligns });
  const show = (cell: Cell): string => (typeof cell === 'number' ? figure(cell) : printable(cell ?? '-'));
  lines.push(...rows.map((row) => row.map(show)));
  return lines.toString().replace(/ +$/gm, '');
}

/** A line for each field that has a value. */
export function fields(values: Record<string, Cell>): string {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  const rows = given.map(([name, value]) => [name, String(value)]);
  return table([], rows);
}

export function indented(text: string): string {
  return text.replace(/^/gm, '  ');
}

export function figure(value: number): string {
  return value.toLocaleString('en-US', { maximumFractionDigits: 1 });
}

export function counted(count: number, noun = 'message'): string {
  return `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function time(date: Date | undefined): string | undefined {
  return date?.toISOString().replace(/\.\d+Z$/, 'Z');
}

export function age(millis: number): string | undefined {
  return millis > 0 ? ms(millis) : undefined;
}

/** An error's name and message, cut to fit in a table's cell. */
export function shortError(error: ErrorInfo | undefined): string | undefined {
  return error && cut(`${error.name}: ${error.message}`);
}

/** A text on one line, cut to fit in a table's cell. */
export function cut(text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  const characters = [...text.replace(/\s+/g, ' ')];
  return characters.length > 80 ? `${characters.slice(0, 79).join('')}…` : characters.join('');
}
