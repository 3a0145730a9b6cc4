import { createHash } from 'node:crypto';

interface FinalError {
  readonly errorName: string;
  readonly errorMessage: string;
}

const UUID = String.raw`[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}`;
/** A UUID, or a whole run of letters and digits. */
const TOKEN = new RegExp(String.raw`${UUID}|[\p{L}\d]+`, 'giu');
/** A random id may happen to have no digit. Six or more hexadecimal letters are hardly ever a word. */
const RANDOM_LETTERS = /^(?:[a-f]{6,}|[A-F]{6,})$/;
const RUN_OF_MASKS = /…(?:[.,:-]…)+/g;

/** The text with `…` in place of each id and number. */
export function mask(text: string): string {
  return text
    .replace(TOKEN, (token) => (/[\d-]/.test(token) || RANDOM_LETTERS.test(token) ? '…' : token))
    .replace(RUN_OF_MASKS, '…');
}

/** A short name for an error, for places where its text could be too long or would end up in a log. */
export function exactHash({ errorName, errorMessage }: FinalError): string {
  return hash(`${errorName}\0${errorMessage}`);
}

/** A hash that is the same for all errors that differ only by ids and numbers. */
export function similarHash({ errorName, errorMessage }: FinalError): string {
  return hash(`${errorName}\0${mask(errorMessage)}\0`);
}

function hash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}
