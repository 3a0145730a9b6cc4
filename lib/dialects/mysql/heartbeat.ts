import type { WorkerIdentity } from '../../storage/dialect';
import type { ClaimRef, HeartbeatResult } from '../../storage/records';
import { slices } from '../../support/batch-queue';
import { lockClaims, claimKey } from './acknowledge';
import { MAX_LIST } from './locks';
import { list, literal, NOW, text, type MysqlSql } from './sql';
import type { OwnTransaction } from './transaction';

/**
 * Renews the leases of a worker's claims, and its row in `instance`. A locked row is skipped. After the commit, a read
 * with no lock tells the skipped claims from the lost ones.
 */
export async function heartbeat(
  transaction: OwnTransaction,
  sql: MysqlSql,
  { bootId, instanceId, lease }: WorkerIdentity,
  claims: readonly ClaimRef[],
  details: string,
): Promise<HeartbeatResult> {
  const until = literal('fromNow', lease);
  const inLists = (some: readonly ClaimRef[]): string[] =>
    slices(
      some.map(({ id }) => id),
      MAX_LIST,
    ).map(list);
  const renewed = claims.length > 0 ? await lockClaims(transaction, sql, claims, '', ' SKIP LOCKED') : [];
  await transaction.write([
    ...inLists(renewed).map(
      (ids) => `UPDATE ${sql.byKey('pending')} SET t.lease_until = ${until} WHERE t.id IN ${ids}`,
    ),
    `INSERT INTO ${sql.name('instance')} (boot_id, started_at, seen_at, live_until, instance_id, details)
     VALUES (${text(bootId)}, ${NOW}, ${NOW}, ${until}, ${text(instanceId)}, ${text(details)})
     ON DUPLICATE KEY UPDATE seen_at = ${NOW}, live_until = ${until}`,
  ]);

  const isRenewed = new Set(renewed.map(claimKey));
  const [twins, requests, ...unrenewed] = await transaction.commit([
    `SELECT 1 AS one FROM ${sql.scan('instance', 'i')} JOIN ${sql.scan('instance', 'o')}
       ON o.instance_id = i.instance_id AND o.boot_id <> i.boot_id AND o.seen_at > i.started_at
     WHERE i.boot_id = ${text(bootId)} LIMIT 1`,
    `SELECT DISTINCT r.message_id AS id FROM ${sql.scan('cancel_request', 'r')}`,
    ...inLists(claims.filter((claim) => !isRenewed.has(claimKey(claim)))).map(
      (ids) => `SELECT t.id, t.token FROM ${sql.byKey('pending')} WHERE t.id IN ${ids}`,
    ),
  ]);
  const isHeld = new Set(unrenewed.flatMap(({ rows }) => (rows as ClaimRef[]).map(claimKey)));
  const requested = new Set((requests!.rows as { id: string }[]).map(({ id }) => id));
  const where = (test: (claim: ClaimRef) => boolean): number[] => claims.flatMap((claim, n) => (test(claim) ? n : []));
  return {
    lost: where((claim) => !isRenewed.has(claimKey(claim)) && !isHeld.has(claimKey(claim))),
    skipped: where((claim) => !isRenewed.has(claimKey(claim)) && isHeld.has(claimKey(claim))),
    cancelRequested: where(({ id }) => requested.has(id)),
    hasTwin: twins!.rows.length > 0,
    hasCancelRequests: requested.size > 0,
  };
}
