// A database whose encoding is not UTF-8 refuses some characters, and an error's text or a job's result may hold any. These
// are the simpler forms in which such a write is tried again, so that finished work can still be recorded.
import type { Settlement } from '../storage/records';
import { kindOf, type Value } from '../storage/tables';
import type { Write } from '../storage/writes';

const NOT_ASCII = /[^\0-\x7f]/g;

/** After this many refusals, a settlement may lose something, such as the text of its error, in order to be stored. */
export const TRIES_AS_GIVEN = 5;

/** What to try in place of a settlement that has been refused `tries` times. Each form keeps less than the one before. */
export function fallbackForms(given: Settlement, tries: number): Settlement[] {
  const settlement = given.writes ? { ...given, writes: given.writes.map(inAscii) } : given;
  const { error, followUp } = settlement;
  if (!error) return given.writes ? [settlement] : [];
  const name = escaped(error.name, 200);
  const asciiFollowUp = followUp && { ...followUp, payload: followUp.payload && escaped(followUp.payload) };
  const forms: Settlement[] = [];
  if (given.writes || JSON.stringify(error).search(NOT_ASCII) >= 0 || asciiFollowUp?.payload !== followUp?.payload) {
    const asciiError = { name, message: escaped(error.message, 4000), stack: error.stack && escaped(error.stack) };
    forms.push({ ...settlement, error: asciiError, followUp: asciiFollowUp });
  }
  if (tries >= TRIES_AS_GIVEN) {
    const message = 'The database refused to store the text of this error.';
    forms.push({ ...settlement, error: { name, message }, followUp: asciiFollowUp });
  }
  return forms;
}

/** The same write with its JSON in ASCII. Nothing is lost, since in JSON an escape means the same as its character. */
export function inAscii(write: Write): Write {
  const convert = (column: string, value: Value): Value =>
    typeof value === 'string' && kindOf(write.table, column) === 'json' ? escaped(value) : value;
  const rows = write.rows.map((row) =>
    Object.fromEntries(Object.entries(row).map(([column, value]) => [column, convert(column, value)])),
  );
  return { ...write, rows };
}

/** The text with `\u` escapes for all but ASCII, which every encoding holds. */
function escaped(text: string, maxLength?: number): string {
  return text
    .replace(NOT_ASCII, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .slice(0, maxLength);
}
