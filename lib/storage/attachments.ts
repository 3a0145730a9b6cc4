import type { Connection } from './connection';
import { storageExtensions, type Attachment } from './extensions';
import type { Sql } from './sql';
import type { Write } from './writes';

/** The attachments of all features. */
export function allAttachments(): Attachment[] {
  return storageExtensions().flatMap(({ attachments = [] }) => attachments);
}

/** The writes that delete what features keep beside these messages. */
export function eraseAttachments(ids: readonly string[], attachments = allAttachments()): Write[] {
  return attachments.map((attachment) => ({
    ...attachment,
    action: 'delete',
    rows: ids.map((id) => ({ [attachment.by]: id })),
  }));
}

/**
 * A test that a message has been deleted, or is being deleted. It looks at `body`, since a message that is being finished
 * or retried may for a moment be seen in neither `pending` nor `outcome`.
 */
export function seemsGone(sql: Sql, id: string): string {
  return `(SELECT b.id FROM ${sql.lookup('body', 'b', 'candidates')} WHERE b.id = ${id}) IS NULL`;
}

/**
 * Deletes the attachments of those of the messages that are really gone. Unlike {@link seemsGone}, this waits for a
 * deletion that is under way. The deletion may yet roll back, and a workflow that had lost its steps would repeat them.
 */
export async function eraseIfGone(
  connection: Connection,
  ids: readonly string[],
  attachments = allAttachments(),
): Promise<void> {
  const bodies = await connection.select<{ id: string }>(
    (sql) => `SELECT b.id FROM ${sql.lookup('body', 'b')} WHERE ${sql.among('b.id', 'id', ids)}`,
  );
  const kept = new Set(bodies.map(({ id }) => id));
  const gone = [...new Set(ids)].filter((id) => !kept.has(id));
  if (gone.length > 0) await connection.write(eraseAttachments(gone, attachments));
}
