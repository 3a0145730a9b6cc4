import { toBatches } from '../../support/batch-queue';
import { PACKET_LENGTH } from './statement-sender';

/** The values of one row, as SQL literals. */
export type Cells = readonly string[];

/** A generous estimate of how much a row adds to the length of a statement. */
export const lengthOf = (cells: Cells): number => cells.reduce((sum, { length }) => sum + length + 60, 0);

/** As many statements as the rows need, each short enough for one packet. */
export function insertSql(table: string, columns: Cells, rows: readonly Cells[], verb = 'INSERT'): string[] {
  const head = `${verb} INTO ${table} (${columns.map((column) => `\`${column}\``).join(', ')}) VALUES `;
  return toBatches(rows, { maxCount: Infinity, maxLength: PACKET_LENGTH, lengthOf }).map(
    (some) => head + some.map((cells) => `(${cells.join(', ')})`).join(',\n'),
  );
}
