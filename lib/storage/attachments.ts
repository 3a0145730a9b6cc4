import type { Table } from './columns';
import type { Connection, Write } from './dialect';
import type { Sql } from './sql';

/** A table whose rows belong to a message. */
export interface Attachment {
  readonly table: Table;
  /** The column that holds the message's id. */
  readonly by: string;
  /** Leaves the rows that lead to unfinished children, until a worker has cancelled those. */
  readonly where?: Write['where'];
}

export const ATTACHMENTS: readonly Attachment[] = [
  { table: 'job_result', by: 'id' },
  { table: 'job_progress', by: 'id' },
  { table: 'workflow_step', by: 'workflow_id', where: () => `t.watched = '0'` },
  { table: 'workflow_child', by: 'workflow_id', where: () => `t.state <> 'Open'` },
  { table: 'workflow_signal', by: 'workflow_id' },
];

/** Deletes what features keep beside these messages. */
export function eraseAttachments(ids: readonly string[], attachments = ATTACHMENTS): Write[] {
  return attachments.map((attachment) => ({
    ...attachment,
    action: 'delete',
    rows: ids.map((id) => ({ [attachment.by]: id })),
  }));
}

/** A test that a message is deleted, or is being deleted. Only the body can tell, since a retry moves the other rows. */
export function seemsGone(sql: Sql, id: string): string {
  return `(SELECT b.id FROM ${sql.lookup('body', 'b', 'dirty')} WHERE b.id = ${id}) IS NULL`;
}

/** It waits for a deletion that is under way. That may yet roll back, and a workflow would then repeat its steps. */
export async function eraseIfGone(
  connection: Connection,
  ids: readonly string[],
  attachments = ATTACHMENTS,
): Promise<void> {
  const bodies = await connection.select<{ id: string }>(
    (sql) => `SELECT b.id FROM ${sql.lookup('body', 'b', 'committed')} WHERE ${sql.among('b.id', 'id', ids)}`,
  );
  const kept = new Set(bodies.map(({ id }) => id));
  const gone = [...new Set(ids)].filter((id) => !kept.has(id));
  if (gone.length > 0) await connection.write(eraseAttachments(gone, attachments));
}
