import type { WorkerIdentity } from '../../storage/dialect';
import type { ClaimRef, HeartbeatResult } from '../../storage/records';
import { claimsOf } from './rows';
import { asId, declareNow, ID, plus, LOCK_OR_SKIP, READ_OR_SKIP } from './sql';
import type { WorkerPool } from './worker-pool';

/** What a row of the heartbeat's result says. For the first three kinds, the row's `n` is the index of a claim. */
type Finding = 'lost' | 'skipped' | 'cancelRequested' | 'twin' | 'requests';

export async function heartbeat(
  schema: string,
  pool: WorkerPool,
  { bootId, instanceId, lease }: WorkerIdentity,
  claims: readonly ClaimRef[],
  details: string,
  readsSnapshots: boolean,
): Promise<HeartbeatResult> {
  const held = claimsOf('claims', claims);
  const rows = await pool.commitThenRead<{ finding: Finding; n: number }>(
    `${declareNow(schema)} ${held.sql}
     DECLARE @boot char(36) = ${asId('@bootId')}, @until datetime2(6), @started datetime2(6);
     DECLARE @renewed TABLE (id ${ID} PRIMARY KEY, token ${ID});
     SET @until = ${plus('@now', '@lease')};
     UPDATE i SET seen_at = @now, live_until = @until FROM ${schema}.instance i WITH (ROWLOCK, FORCESEEK) WHERE i.boot_id = @boot;
     IF @@ROWCOUNT = 0
       INSERT INTO ${schema}.instance (boot_id, started_at, seen_at, live_until, instance_id, details)
       VALUES (@boot, @now, @now, @until, @instanceId, @details);
     SELECT @started = started_at FROM ${schema}.instance WITH (FORCESEEK) WHERE boot_id = @boot;
     UPDATE p SET lease_until = @until OUTPUT inserted.id, inserted.token INTO @renewed
     FROM ${schema}.pending p WITH (${LOCK_OR_SKIP}, FORCESEEK)
     WHERE EXISTS (SELECT 1 FROM @claims c WHERE c.id = p.id AND c.token = p.token);`,
    `SELECT CASE WHEN ${isLost(schema, readsSnapshots)} THEN N'lost' ELSE N'skipped' END AS finding, c.n FROM @claims c
     WHERE NOT EXISTS (SELECT 1 FROM @renewed r WHERE r.id = c.id AND r.token = c.token)
     UNION ALL SELECT N'cancelRequested', c.n FROM @claims c
     WHERE c.id IN (SELECT message_id FROM ${schema}.cancel_request WITH (${READ_OR_SKIP}))
     UNION ALL SELECT N'twin', 0 WHERE EXISTS (
       SELECT 1 FROM ${schema}.instance WITH (READUNCOMMITTED)
       WHERE instance_id = @instanceId AND boot_id <> @boot AND seen_at > @started)
     UNION ALL SELECT N'requests', 0 WHERE EXISTS (SELECT 1 FROM ${schema}.cancel_request WITH (${READ_OR_SKIP}))
     ORDER BY n;`,
    { ...held.parameters, bootId, instanceId, details, lease },
  );
  const all = (wanted: Finding): number[] => rows.filter(({ finding }) => finding === wanted).map(({ n }) => n);
  return {
    lost: all('lost'),
    skipped: all('skipped'),
    cancelRequested: all('cancelRequested'),
    hasTwin: all('twin').length > 0,
    hasCancelRequests: all('requests').length > 0,
  };
}

/**
 * A test that the claim `c` is lost. Without snapshots a locked row cannot be read, so a claim then counts as lost only
 * on evidence: another token or an outcome has been committed, or the message is gone altogether.
 */
function isLost(schema: string, readsSnapshots: boolean): string {
  if (readsSnapshots)
    return `NOT EXISTS (SELECT 1 FROM ${schema}.pending p WITH (FORCESEEK) WHERE p.id = c.id AND p.token = c.token)`;
  return `EXISTS (SELECT 1 FROM ${schema}.pending p WITH (${READ_OR_SKIP}, FORCESEEK) WHERE p.id = c.id AND (p.token IS NULL OR p.token <> c.token))
    OR EXISTS (SELECT 1 FROM ${schema}.outcome o WITH (${READ_OR_SKIP}, FORCESEEK) WHERE o.id = c.id)
    OR (NOT EXISTS (SELECT 1 FROM ${schema}.pending p WITH (READUNCOMMITTED, FORCESEEK) WHERE p.id = c.id)
      AND NOT EXISTS (SELECT 1 FROM ${schema}.body b WITH (READUNCOMMITTED, FORCESEEK) WHERE b.id = c.id))`;
}
