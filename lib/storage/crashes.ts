import { WORKER_LOST } from '../lifecycle/recover';
import type { Connection } from './connection';
import type { ClaimedMessage } from './records';
import { flag } from './sql';

/** By id, how many of each message's earlier attempts vanished with their worker. */
export async function countCrashes(
  connection: Connection,
  messages: readonly Pick<ClaimedMessage, 'id' | 'attempts'>[],
): Promise<Map<string, number>> {
  const ids = messages.map(({ id }) => id);
  const errors = await connection.select<{ id: string; attempt: number; isCrash: 0 | 1 }>(
    (sql) => `SELECT e.message_id AS id, e.attempt, ${flag(sql.equals('e.name', WORKER_LOST.name))} AS "isCrash"
      FROM ${sql.lookup('attempt_error', 'e')} WHERE ${sql.among('e.message_id', 'id', ids)}
      ORDER BY e.message_id, e.number`,
  );
  // The numbers of attempts begin anew after an operator's retry or a workflow's progress. So of the errors with one
  // number, only the latest counts.
  const histories = new Map(ids.map((id) => [id, new Map<number, number>()]));
  for (const { id, attempt, isCrash } of errors) histories.get(id)!.set(attempt, isCrash);
  return new Map(
    messages.map(({ id, attempts }) => {
      const crashes = [...histories.get(id)!].filter(([attempt, isCrash]) => attempt < attempts && isCrash === 1);
      return [id, crashes.length];
    }),
  );
}
