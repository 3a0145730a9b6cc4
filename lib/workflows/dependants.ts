// Leads `admin.erase` to the data that workflows copy: into children, into failure notices, and into the rows of a parent.
import { allAttachments, eraseAttachments } from '../storage/attachments';
import type { Connection, Connections } from '../storage/connection';
import { flag } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { update } from '../storage/writes';
import { FAILURE_SUFFIX } from '../support/fields';
import { eraseQuotes, quotingAncestors } from './quoted-errors';

/** The payload of a failure notice begins with this text, which the id of the failed message follows. */
const NOTICE_OPENING = '{"message":{"id":"';

/**
 * Finds the children of these workflows, and the failure notices of those children. An erasure's filter may miss them,
 * since they need not share any label with the workflow. Maps the id of each to the id of its workflow.
 */
export async function dependantsOf(connection: Connection, ids: readonly string[]): Promise<Map<string, string>> {
  const children = await connection.select<{ id: string; workflowId: string; hasFailed: 0 | 1 }>((sql) => {
    const firstError = `SELECT min(e.number) FROM ${sql.lookup('attempt_error', 'e', 'candidates')} WHERE e.message_id = c.id`;
    return `SELECT c.id, c.workflow_id AS "workflowId", ${flag(`c.state = 'Failed' OR (${firstError}) IS NOT NULL`)} AS "hasFailed"
      FROM ${sql.lookup('workflow_child', 'c')} WHERE ${sql.among('c.workflow_id', 'id', ids)}`;
  });
  const dependants = new Map(children.map(({ id, workflowId }) => [id, workflowId]));
  const failed = children.filter(({ hasFailed }) => hasFailed);
  if (failed.length === 0) return dependants;
  const steps = await connection.select<{ awaits: string }>(
    (sql) => `SELECT DISTINCT s.awaits FROM ${sql.lookup('workflow_step', 's')}
      WHERE ${sql.among('s.workflow_id', 'id', ids)} AND s.total > 0`,
  );
  const types = steps.map(({ awaits }) => awaits);
  const failedIds = failed.map(({ id }) => id);
  for (const { id, failedId } of await noticesOf(connection, types, failedIds))
    dependants.set(id, dependants.get(failedId)!);
  return dependants;
}

/** The ids of the failure notices of those ancestors of these children whose own errors quote a child's error. */
export async function quotingNotices(connection: Connection, ids: readonly string[]): Promise<string[]> {
  const ancestors = await quotingAncestors(connection, ids);
  if (ancestors.length === 0) return [];
  const bodies = await connection.select<{ type: string }>(
    (sql) =>
      `SELECT DISTINCT b.type FROM ${sql.lookup('body', 'b', 'candidates')} WHERE ${sql.among('b.id', 'id', ancestors)}`,
  );
  const types = bodies.map(({ type }) => type);
  return (await noticesOf(connection, types, ancestors)).map(({ id }) => id);
}

/** Finds the failure notices of the messages with these ids. `types` lists the types of those messages. */
function noticesOf(
  connection: Connection,
  types: readonly string[],
  ids: readonly string[],
): Promise<{ id: string; failedId: string }[]> {
  return connection.select((sql) => {
    const failedId = `substring(${sql.json('b.payload')}, ${NOTICE_OPENING.length + 1}, 36)`;
    const noticeTypes = types.map((type) => `${type}${FAILURE_SUFFIX}`);
    return `SELECT b.id, ${failedId} AS "failedId" FROM ${sql.scan('body', 'b', 'candidates')}
      WHERE ${sql.among('b.type', 'name', noticeTypes)} AND ${sql.among(failedId, 'name', ids)}`;
  });
}

/**
 * Removes what workflows keep of these finished messages: their own steps, and the copies that their ancestors have of
 * their results and errors.
 */
export function forgetInWorkflows(connections: Connections, ids: readonly string[]): Promise<void> {
  const all = allAttachments().map(({ table, by }) => ({ table, by }));
  return connections.transaction(async (connection) => {
    const quotes = await eraseQuotes(connection, ids);
    await writeRows(connection, eraseAttachments(ids, all));
    await writeRows(connection, quotes);
    await writeRows(
      connection,
      ids.map((id) => update('workflow_child', { id, result: null })),
    );
  });
}
