import type { MessageDetails } from '../admin/message-contract';
import type { Progress } from '../contracts/handler';
import type { Connection } from '../storage/connection';
import { flag, selectList } from '../storage/sql';
import { parseJson } from '../support/json';

interface ResultRow {
  /** A job may store `undefined` as its result, so a null result alone does not say that there is none. */
  readonly hasResult: 0 | 1;
  readonly result: string | null;
  readonly progress: string | null;
}

/**
 * Reads the stored result and progress of a message. If the message already has progress, which the workflows feature
 * counts from the children of a `map`, that progress is kept.
 */
export async function readResultDetails(
  connection: Connection,
  message: Pick<MessageDetails, 'id' | 'progress'>,
): Promise<Partial<MessageDetails>> {
  const [stored] = await connection.select<ResultRow>((sql) => {
    const read = (column: string, table: 'job_result' | 'job_progress'): string =>
      `(SELECT ${column} FROM ${sql.lookup(table, 'x', 'background')} WHERE x.id = ${sql.value('id', message.id)})`;
    const columns: Record<keyof ResultRow, string> = {
      hasResult: flag(`${read('x.id', 'job_result')} IS NOT NULL`),
      result: read(sql.json('x.result'), 'job_result'),
      progress: read(sql.json('x.progress'), 'job_progress'),
    };
    return `SELECT ${selectList(columns)}`;
  });
  const progress = message.progress ?? (parseJson(stored!.progress) as Progress | undefined);
  return { ...(stored!.hasResult && { result: parseJson(stored!.result) }), ...(progress && { progress }) };
}
