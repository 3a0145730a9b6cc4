import { kindOf, type Value } from '../storage/columns';
import type { Write } from '../storage/dialect';
import type { Settlement } from '../storage/records';

const NOT_ASCII = /[^\0-\x7f]/g;

/** After this many tries, an error's text or a job's result is suspected of being what the database refuses. */
export const TRIES_AS_GIVEN = 5;

/** What to write in place of a settlement that has been refused `tries` times, each form with less than the last. */
export function plainerForms(given: Settlement, tries: number): Settlement[] {
  const settlement = given.writes ? { ...given, writes: given.writes.map(inAscii) } : given;
  const { error, followUp } = settlement;
  if (!error) return given.writes ? [settlement] : [];
  const name = escaped(error.name, 200);
  // In JSON, an escape means the same as the character.
  const plainFollowUp = followUp && { ...followUp, payload: followUp.payload && escaped(followUp.payload) };
  const forms: Settlement[] = [];
  if (given.writes || JSON.stringify(error).search(NOT_ASCII) >= 0 || plainFollowUp?.payload !== followUp?.payload) {
    const plain = { name, message: escaped(error.message, 4000), stack: error.stack && escaped(error.stack) };
    forms.push({ ...settlement, error: plain, followUp: plainFollowUp });
  }
  if (tries >= TRIES_AS_GIVEN) {
    const message = 'The database refused to store the text of this error.';
    forms.push({ ...settlement, error: { name, message }, followUp: plainFollowUp });
  }
  return forms;
}

/** A write with the same meaning, whose JSON any database takes. */
export function inAscii(write: Write): Write {
  const plain = (column: string, value: Value): Value =>
    typeof value === 'string' && kindOf(write.table, column) === 'json' ? escaped(value) : value;
  const rows = write.rows.map((row) =>
    Object.fromEntries(Object.entries(row).map(([c, value]) => [c, plain(c, value)])),
  );
  return { ...write, rows };
}

/** ASCII is all that every encoding of a database holds. */
function escaped(text: string, maxLength?: number): string {
  return text
    .replace(NOT_ASCII, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .slice(0, maxLength);
}
