import type { CancelAllResult } from '../contracts/queue';
import { cancelWaiting } from '../lifecycle/cancel';
import { applyChanges } from './apply-changes';
import { cancel } from './cancel';
import type { Connection } from './connection';
import { selectWithLatest } from './latest';
import { lockUnfinished } from './locks';
import { bodyConditions } from './selection';
import type { Selection } from './selection-fields';
import { allOf, flag, type Condition, type Sql } from './sql';
import { tenantCondition, type TenantReach } from './tenant-reach';

const PAGE = 1000;
/**
 * Messages that are due later than this are locked a page at a time, which is far quicker than one by one. Such a lock can
 * land on a message that a worker has just claimed, whose acknowledgement would then wait for the caller's commit. That is
 * why it is used only where no claim is near. Skipping locked rows is no way out, since it fails under SERIALIZABLE.
 */
const FAR_OFF_MS = 60_000;

/** Which messages a caller means. All that is given must hold. */
export type Matching = Pick<
  Selection,
  'type' | 'stream' | 'entityId' | 'userId' | 'tenantId' | 'correlationId' | 'orderingKey'
> & { readonly key?: string } & Pick<TenantReach, 'callerTenant'>;

/** Cancels every unfinished message that matches, in a caller's transaction. It locks no message that is running. */
export async function cancelAll(connection: Connection, matching: Matching): Promise<CancelAllResult> {
  const result = { cancelled: 0, requested: 0 };
  for (let after: string | undefined; ;) {
    const page = await readPage(connection, matching, after);
    const rows = page.flatMap(({ id, isFarOff }) => (isFarOff ? id : []));
    const delayed =
      rows.length > 0
        ? await lockUnfinished(connection, () => ({ rows, where: 't.token IS NULL', ifLocked: 'wait' }))
        : [];
    await applyChanges(connection, delayed.flatMap(cancelWaiting));
    result.cancelled += delayed.length;
    const done = new Set(delayed.map(({ id }) => id));
    for (const { id } of page.filter(({ id }) => !done.has(id))) {
      const answer = await cancel(connection, id);
      if (answer === 'cancelled' || answer === 'requested') result[answer]++;
    }
    if (page.length < PAGE) return result;
    after = page.at(-1)!.id;
  }
}

/** The next matches, in the order of their ids. The read must not miss a row that a claim or a renewal has locked just now. */
async function readPage(
  connection: Connection,
  { type, stream, ...ofBody }: Matching,
  idAbove: string | undefined,
): Promise<{ id: string; isFarOff: 0 | 1 }[]> {
  const rows = await selectWithLatest<{ id: string; isFarOff: 0 | 1 }>(connection, (sql) => {
    const isFarOff = `p.token IS NULL AND p.available_at > ${sql.value('fromNow', FAR_OFF_MS)}`;
    const conditions = [
      idAbove && `p.id > ${sql.value('id', idAbove)}`,
      type && sql.equals('p.type', type),
      stream && sql.equals('p.stream', stream),
      ...matchingBodies(sql, ofBody, idAbove),
    ];
    return `SELECT p.id, ${flag(isFarOff)} AS "isFarOff"
      FROM ${sql.scan('pending', 'p', 'candidates')} JOIN ${sql.lookup('body', 'b', 'candidates')} ON b.id = p.id
      WHERE ${allOf(conditions)} ORDER BY p.id ${sql.first(PAGE)}`;
  });
  return rows.slice(0, PAGE);
}

/** The part of a filter that tests the table `body`, named `b`. */
export function matchingBodies(
  sql: Sql,
  { key, callerTenant, ...labels }: Omit<Matching, 'type' | 'stream'>,
  idAbove?: string,
): Condition[] {
  return [
    key && sql.equals('b."key"', key),
    labels.tenantId === undefined && tenantCondition(sql, { callerTenant }),
    ...bodyConditions(sql, { ...labels, idAbove }),
  ];
}
