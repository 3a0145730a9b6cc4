import type { CancelAllResult } from '../contracts/queue';
import { cancelWaiting } from '../lifecycle/cancel';
import { bodyConditions } from './admin-selection';
import type { Selection } from './admin-store';
import { cancel } from './cancel';
import type { Connection } from './dialect';
import { selectWithLatest } from './latest';
import { lockUnfinished } from './locks';
import { allOf, flag, type Condition, type Sql } from './sql';
import { tenantCondition, type TenantReach } from './tenant-reach';
import { applyChanges } from './writer';

const PAGE = 1000;
/**
 * A message that is due later than this is locked with its whole page. Only if it is also made due and claimed in that
 * instant does its acknowledgement wait for the caller's commit. To skip locked rows would fail under SERIALIZABLE.
 */
const OUT_OF_REACH_MS = 60_000;

/** All that is given must hold. */
export type Matching = Pick<
  Selection,
  'type' | 'stream' | 'entityId' | 'userId' | 'tenantId' | 'correlationId' | 'orderingKey'
> & { readonly key?: string } & Pick<TenantReach, 'callerTenant'>;

/** A caller's cancel of every unfinished message that matches, in a transaction. It locks no message that is running. */
export async function cancelAll(connection: Connection, matching: Matching): Promise<CancelAllResult> {
  const result = { cancelled: 0, requested: 0 };
  for (let after: string | undefined; ;) {
    const page = await readPage(connection, matching, after);
    const rows = page.flatMap(({ id, isOutOfReach }) => (isOutOfReach ? id : []));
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

/** It must not pass over a row that a claim or a renewal has locked just now. */
async function readPage(
  connection: Connection,
  { type, stream, ...ofBody }: Matching,
  idAbove: string | undefined,
): Promise<{ id: string; isOutOfReach: 0 | 1 }[]> {
  const rows = await selectWithLatest<{ id: string; isOutOfReach: 0 | 1 }>(connection, (sql) => {
    const isOutOfReach = `p.token IS NULL AND p.available_at > ${sql.value('fromNow', OUT_OF_REACH_MS)}`;
    const conditions = [
      idAbove && `p.id > ${sql.value('id', idAbove)}`,
      type && sql.equals('p.type', type),
      stream && sql.equals('p.stream', stream),
      ...matchingBodies(sql, ofBody, idAbove),
    ];
    return `SELECT p.id, ${flag(isOutOfReach)} AS "isOutOfReach"
      FROM ${sql.scan('pending', 'p', 'dirty')} JOIN ${sql.lookup('body', 'b', 'dirty')} ON b.id = p.id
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
