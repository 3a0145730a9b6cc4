import type { Connection } from './connection';
import type { Row, Write } from './writes';

/** Writes of one shape, joined. */
interface JoinedWrite {
  readonly first: Write;
  readonly columns: readonly string[];
  readonly rows: Row[];
}

/**
 * Sends any number of writes in a few statements. Writes of the same action, table and columns are joined into one, and
 * repeated rows, such as many nudges of one ordering key, are left out.
 */
export async function writeRows(connection: Connection, writes: readonly Write[]): Promise<void> {
  const all: JoinedWrite[] = [];
  for (const write of writes) {
    const columns = Object.keys(write.rows[0]!);
    let joined = all.find((known) => hasShape(known, write, columns));
    if (!joined) {
      joined = { first: write, columns, rows: [] };
      all.push(joined);
    }
    for (const row of write.rows) joined.rows.push(row);
  }
  if (all.length > 0) await connection.write(all.map((joined) => ({ ...joined.first, rows: distinctRows(joined) })));
}

function hasShape({ first, columns }: JoinedWrite, write: Write, ofWrite: readonly string[]): boolean {
  const isAlike = first.table === write.table && first.action === write.action && first.where === write.where;
  return isAlike && columns.length === ofWrite.length && columns.every((column, n) => column === ofWrite[n]);
}

/** Rows may be long, so whole rows are compared only if their first column does not tell them apart. */
function distinctRows({ columns: [firstColumn], rows }: JoinedWrite): Row[] {
  if (new Set(rows.map((row) => row[firstColumn!])).size === rows.length) return rows;
  return [...new Map(rows.map((row) => [JSON.stringify(Object.values(row)), row])).values()];
}
