import type { Connection } from '../storage/connection';
import { remove, update, type Write } from '../storage/writes';

// A child's error is copied to its row in `workflow_child`, and to its parent's step. A parent that fails because of
// the child quotes the error in its own error, and the same then holds for the grandparent. The erasure of the child
// has to reach all of those copies.

const ERASED = { name: 'Error', message: 'The child and its error have been erased.' };

/** The ids of those ancestors of these children, at any distance, whose own errors quote a child's error. */
export async function quotingAncestors(connection: Connection, ids: readonly string[]): Promise<string[]> {
  const found = new Set<string>();
  for (let level = ids; level.length > 0;) {
    const children = level;
    const errors = await connection.select<{ workflowId: string; message: string }>(
      (sql) => `SELECT c.workflow_id AS "workflowId", e.message FROM ${sql.lookup('workflow_child', 'c')}
        JOIN ${sql.lookup('attempt_error', 'e')} ON e.message_id = c.id WHERE ${sql.among('c.id', 'id', children)}`,
    );
    if (errors.length === 0) break;
    const own = await connection.select<{ id: string; message: string; stack: string | null }>(
      (sql) => `SELECT e.message_id AS id, e.message, e.stack FROM ${sql.lookup('attempt_error', 'e')}
        WHERE ${sql.among('e.message_id', 'id', [...new Set(errors.map(({ workflowId }) => workflowId))])}`,
    );
    const quoting = own.filter(({ id, message, stack }) =>
      errors.some((error) => error.workflowId === id && quotes(`${message}\n${stack}`, error.message)),
    );
    level = [...new Set(quoting.map(({ id }) => id))].filter((id) => !found.has(id));
    for (const id of level) found.add(id);
  }
  return [...found];
}

/** The writes that remove every copy of the errors of these children. */
export async function eraseQuotes(connection: Connection, ids: readonly string[]): Promise<Write[]> {
  const ancestors = await quotingAncestors(connection, ids);
  const children = [...ids, ...ancestors];
  const steps = await connection.select<{ id: string }>(
    (sql) => `SELECT DISTINCT s.id FROM ${sql.lookup('workflow_child', 'c')}
      JOIN ${sql.lookup('workflow_step', 's')} ON s.id = c.step_id
      WHERE ${sql.among('c.id', 'id', children)} AND s.error IS NOT NULL AND (c.error IS NOT NULL OR s.redo = '1')`,
  );
  return [
    ...steps.map(({ id }) => update('workflow_step', { id, error: JSON.stringify(ERASED) })),
    ...children.map((id) => update('workflow_child', { id, error: null })),
    ...ancestors.flatMap((id) => [
      remove('attempt_error', { message_id: id }),
      { ...update('outcome', { id, error_message: ERASED.message }), where: hasError },
    ]),
  ];
}

function hasError(): string {
  return 't.error_message IS NOT NULL';
}

/** Whether the text holds the message, either plain or escaped. A stored stack holds the message of a cause as JSON. */
function quotes(text: string, message: string): boolean {
  return message !== '' && (text.includes(message) || text.includes(JSON.stringify(message).slice(1, -1)));
}
