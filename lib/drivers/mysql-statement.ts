import type { Command, Connection, Mysql2 } from './mysql2';

/** The answer to one statement. */
export interface Result<Row = unknown> {
  readonly rows: Row[];
  readonly affectedRows: number;
  readonly insertId: number;
}

interface Field {
  readonly name: string;
  readonly columnType: number;
}

type Cells = (Buffer | null)[];
type Answer = Cells[] | { readonly affectedRows: number; readonly insertId: number | string };

/** The protocol's code for this type of column. */
const TINYINT = 1;
/** The codes of the other integers, the decimals and the floats. */
const NUMBERS = new Set([0, 2, 3, 4, 5, 8, 9, 246]);

const asBytes = (field: { buffer(): Buffer | null }): Buffer | null => field.buffer();

/**
 * Sends text as it is, and resolves with an answer for each statement in it. Nothing that the application has set for
 * formatting queries or for reading values applies: a tinyint is a boolean, another number a number, and all else text.
 * `prepare` may change the command before it is queued.
 */
export function sendText(
  mysql: Mysql2,
  connection: Connection,
  sql: string,
  prepare?: (command: Command) => void,
): Promise<Result[]> {
  return new Promise((resolve, reject) => {
    const done = (error: Error | null, answer: Answer | Answer[], fields?: Field[] | (Field[] | undefined)[]): void => {
      if (error) return reject(error);
      // For several statements, mysql2 gives a list of answers and a list of their lists of fields.
      const isOne = !fields || (fields[0] && !Array.isArray(fields[0]));
      if (isOne) return resolve([toResult(answer as Answer, fields as Field[])]);
      resolve((answer as Answer[]).map((one, n) => toResult(one, fields[n] as Field[])));
    };
    // `false` turns the casting of values off, unless the application has set a function. Only a function overrides
    // that.
    const typeCast = typeof connection.config.typeCast === 'function' && asBytes;
    const command = mysql.createQuery({ sql, typeCast, rowsAsArray: true, nestTables: false }, undefined, done, {});
    prepare?.(command);
    connection.addCommand(command);
  });
}

function toResult(answer: Answer, fields: readonly Field[]): Result {
  if (!Array.isArray(answer)) return { rows: [], affectedRows: answer.affectedRows, insertId: Number(answer.insertId) };
  const names = fields.map(({ name }) => name);
  const readers = fields.map(({ columnType }) => readerOf(columnType));
  const rows = answer.map((cells) => {
    const row: Record<string, unknown> = {};
    for (let n = 0; n < cells.length; n++) row[names[n]!] = cells[n] && readers[n]!(cells[n]!.toString());
    return row;
  });
  return { rows, affectedRows: 0, insertId: 0 };
}

function readerOf(type: number): (text: string) => unknown {
  return type === TINYINT ? (text) => text !== '0' : NUMBERS.has(type) ? Number : String;
}
