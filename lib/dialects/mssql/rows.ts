import type { ClaimRef } from '../../storage/records';
import type { Parameters } from './database';
import { ID, LABEL } from './sql';

// The ways to pass many rows to a batch. Each of them declares and fills the table variable `@name`.

/** A piece of a batch, with the parameters that it names. */
export interface Fragment {
  readonly sql: string;
  readonly parameters: Parameters;
}

/**
 * The most rows for {@link tableOf}. Even if 20 columns differ between rows, this stays under the limit on parameters.
 */
export const MAX_TABLE_ROWS = 100;

/** The server accepts 2,098 parameters in a request, and the driver does not check that limit. */
const MAX_PARAMETERS = 2090;

export function text(sql: string): Fragment {
  return { sql, parameters: {} };
}

export function joined(fragments: readonly Fragment[]): Fragment {
  const parameters = Object.assign({}, ...fragments.map((fragment) => fragment.parameters)) as Parameters;
  return { sql: fragments.map(({ sql }) => sql).join('\n'), parameters };
}

export function fitOneBatch(fragments: readonly Fragment[]): boolean {
  return fragments.reduce((sum, { parameters }) => sum + Object.keys(parameters).length, 0) <= MAX_PARAMETERS;
}

/**
 * Passes one or more rows of any content, numbered from 0 in the column `n`. A value that all rows share is sent once.
 */
export function tableOf<Column extends string>(
  name: string,
  columns: Record<Column, string>,
  rows: readonly Record<NoInfer<Column>, Parameters[string]>[],
): Fragment {
  const names = Object.keys(columns) as Column[];
  const shared = new Set(names.filter((column) => rows.every((row) => row[column] === rows[0]![column])));
  const parameters: Parameters = {};
  const values = rows.map((row, n) => {
    const cells = names.map((column) => {
      if ((row[column] ?? null) === null) return 'NULL';
      const parameter = `${name}_${column}_${shared.has(column) ? 0 : n}`;
      parameters[parameter] = row[column];
      return `@${parameter}`;
    });
    return `(${n}, ${cells.join(', ')})`;
  });
  const sql = `DECLARE @${name} TABLE (n int NOT NULL PRIMARY KEY, ${names.map((c) => `[${c}] ${columns[c]} NULL`).join(', ')});
    INSERT INTO @${name} (n, ${names.map((column) => `[${column}]`).join(', ')}) VALUES ${values.join(',\n')};`;
  return { sql, parameters };
}

/**
 * Passes any number of lines in one parameter, so that the batch's text and its cached plan stay the same. `fields` is
 * the select list that takes the column `line` apart.
 */
function linesOf(name: string, columns: string, fields: string, lines: readonly string[]): Fragment {
  const sql = `DECLARE @${name} TABLE (${columns});
    INSERT INTO @${name} SELECT ${fields}
    FROM (SELECT CAST(value AS nvarchar(300)) AS line FROM STRING_SPLIT(@${name}_lines, NCHAR(10))) l WHERE LEN(line) > 0;`;
  return { sql, parameters: { [`${name}_lines`]: lines.join('\n') } };
}

/** Claims, in the columns `id` and `token`, numbered from 0 in `n`. */
export function claimsOf(name: string, claims: readonly ClaimRef[]): Fragment {
  return linesOf(
    name,
    `id ${ID} NOT NULL, token ${ID} NOT NULL, n int NOT NULL, PRIMARY KEY (id, n)`,
    'SUBSTRING(line, 1, 36), SUBSTRING(line, 37, 36), CAST(SUBSTRING(line, 73, 10) AS int)',
    claims.map(({ id, token }, n) => `${id}${token}${n}`),
  );
}

/** Names, which hold no control characters, in the column `name`, each with a whole number in `amount`. */
export function namesOf(name: string, names: readonly string[], amounts: readonly number[]): Fragment {
  return linesOf(
    name,
    `name ${LABEL} NOT NULL, amount int NOT NULL`,
    'SUBSTRING(line, 11, 255), CAST(SUBSTRING(line, 1, 10) AS int)',
    names.map((one, n) => `${String(amounts[n]).padStart(10, '0')}${one}`),
  );
}
