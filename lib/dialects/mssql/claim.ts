import type { ClaimedMessage, ClaimRequest, ClaimResult } from '../../storage/records';
import type { WorkerIdentity } from '../../storage/worker-store';
import { addKeys, advanceKeys, DECLARE_KEYS, KEYS_PER_BATCH } from './ordering';
import { namesOf } from './rows';
import { asId, declareNow, ID, LABEL, millis, plus, STREAM, TAKE, TYPE, UNLOCKED } from './sql';
import type { WorkerPool } from './worker-pool';

// A lane is the rows of one stream, type and priority: one range of pending_claim, in the order they should run.
// Reading lane by lane means that rows of other types, and rows that are not due, are never walked over.

const IN_LANE = 'p.stream = @stream AND p.type = l.type AND p.parked = 0 AND p.priority = @priority';
const CLAIMABLE = 'p.available_at <= @now AND p.parked = 0 AND (p.token IS NULL OR p.lease_until <= @now)';

interface Summary {
  readonly paused: boolean;
  readonly more: boolean;
  readonly contended: string | null;
}

export async function claim(
  schema: string,
  pool: WorkerPool,
  { instanceId, lease }: WorkerIdentity,
  { stream, types, limit, charged, token, inlineLength }: ClaimRequest,
): Promise<ClaimResult> {
  const wanted = namesOf(
    'types',
    types.map(({ name }) => name),
    types.map((type) => Math.min(type.limit, limit)),
  );
  const inline = (column: string): string =>
    `CAST(CASE WHEN b.content_length <= @inlineLength THEN b.${column} END AS nvarchar(max)) AS ${column}`;
  // The rows are read after the commit, so a worker that is slow to take them in holds no locks.
  const rows = await pool.commitThenRead<Summary & ClaimedMessage>(
    `${declareNow(schema)} ${wanted.sql}
     DECLARE @claim char(36) = ${asId('@token')}, @paused bit = 0, @more bit = 0, @contended varchar(max);
     DECLARE @due TABLE (id ${ID} PRIMARY KEY, type ${TYPE}, priority int, available_at datetime2(6),
       was_charged bit, attempts int, owner ${LABEL});
     DECLARE @charge TABLE (id ${ID} PRIMARY KEY);
     DECLARE @claimed TABLE (id ${ID} PRIMARY KEY, type ${TYPE}, priority int, available_at datetime2(6),
       attempts int, recovered bit, ordered bit);
     IF EXISTS (SELECT 1 FROM ${schema}.paused_stream WHERE stream = @stream) SET @paused = 1;
     ELSE
     BEGIN
       ${takeNudges(schema)}
       ${lockDue(schema)}
       IF EXISTS (SELECT 1 FROM @due)
       BEGIN
         ${markClaimed(schema)}
       END;
     END;`,
    `SELECT @paused AS paused, @more AS more, @contended AS contended, c.id, c.type, c.attempts, c.recovered, c.ordered,
       CAST(CASE WHEN EXISTS (SELECT 1 FROM ${schema}.cancel_request r WITH (${UNLOCKED}) WHERE r.message_id = c.id)
         THEN 1 ELSE 0 END AS bit) AS cancelRequested,
       CAST(CASE WHEN b.content_length > @inlineLength THEN 1 ELSE 0 END AS bit) AS deferred,
       ${millis('b.created_at')} AS createdAt, ${millis('b.scheduled_at')} AS scheduledAt, b.entity_id AS entityId,
       b.user_id AS userId, b.tenant_id AS tenantId, b.correlation_id AS correlationId, b.retry,
       ${inline('payload')}, ${inline('metadata')}, ${inline('extras')}
     FROM (SELECT 1 AS one) summary
     LEFT JOIN @claimed c ON 1 = 1
     LEFT JOIN ${schema}.body b WITH (FORCESEEK) ON b.id = c.id
     ORDER BY c.priority DESC, c.available_at, c.id;`,
    { ...wanted.parameters, stream, limit, charged, token, inlineLength, lease, owner: instanceId },
  );
  const { paused, more, contended } = rows[0]!;
  const messages = rows.filter(({ id }) => id !== null).map(({ paused, more, contended, ...message }) => message);
  return { messages, paused, more, contended: contended?.split(',') ?? [] };
}

function takeNudges(schema: string): string {
  return `${DECLARE_KEYS}
    DECLARE @nudges TABLE (position bigint PRIMARY KEY, stream ${STREAM}, ordering_key ${LABEL});
    INSERT INTO @nudges SELECT TOP (${KEYS_PER_BATCH}) position, stream, ordering_key
    FROM ${schema}.nudge WITH (${TAKE}) WHERE stream = @stream ORDER BY position;
    IF EXISTS (SELECT 1 FROM @nudges)
    BEGIN
      DELETE n FROM ${schema}.nudge n WITH (${TAKE}, FORCESEEK)
      WHERE n.stream = @stream AND n.position IN (SELECT position FROM @nudges);
      ${addKeys('SELECT stream, ordering_key FROM @nudges')}
      ${advanceKeys(schema)}
      IF @advanced > 0 AND (SELECT COUNT(*) FROM @nudges) = ${KEYS_PER_BATCH} SET @more = 1;
    END;`;
}

/** Fills `@due`, from the highest priority down. */
function lockDue(schema: string): string {
  // Locked rows count here, or a lane whose rows are all locked would never be reported as contended.
  const topPriority = (type: string, condition = ''): string =>
    `(SELECT TOP (1) p.priority FROM ${schema}.pending p WITH (READUNCOMMITTED)
      WHERE p.stream = @stream AND p.type = ${type} AND p.parked = 0 ${condition} ORDER BY p.priority DESC)`;
  return `
    DECLARE @lanes TABLE (type ${TYPE}, quota int, priority int, share int);
    DECLARE @earliest TABLE (type ${TYPE});
    DECLARE @skipped TABLE (id ${ID});
    DECLARE @room int = @limit, @priority int, @taken int;
    INSERT INTO @lanes SELECT t.name, t.amount, ${topPriority('t.name')}, 0 FROM @types t WHERE t.amount > 0;
    SELECT @priority = MAX(priority) FROM @lanes;
    WHILE @room > 0 AND @priority IS NOT NULL
    BEGIN
      UPDATE @lanes SET share = CASE WHEN quota < @room THEN quota ELSE @room END WHERE priority = @priority;
      IF @@ROWCOUNT > 1
      BEGIN
        -- Merge the lanes to learn each one's share, so that no row is locked and then left.
        INSERT INTO @earliest SELECT TOP (@room) l.type FROM @lanes l CROSS APPLY (
          SELECT TOP (l.share) p.available_at, p.id FROM ${schema}.pending p WITH (${UNLOCKED})
          WHERE ${IN_LANE} AND ${CLAIMABLE} ORDER BY p.available_at, p.id) d
        WHERE l.priority = @priority ORDER BY d.available_at, d.id;
        UPDATE l SET share = (SELECT COUNT(*) FROM @earliest e WHERE e.type = l.type)
        FROM @lanes l WHERE l.priority = @priority;
      END;

      INSERT INTO @due SELECT d.id, l.type, @priority, d.available_at, d.charged, d.attempts, d.owner
      FROM @lanes l CROSS APPLY (
        SELECT TOP (l.share) p.id, p.available_at, p.charged, p.attempts, p.owner FROM ${schema}.pending p WITH (${TAKE})
        WHERE ${IN_LANE} AND ${CLAIMABLE} ORDER BY p.available_at, p.id) d
      WHERE l.priority = @priority;
      SELECT @taken = COUNT(*) FROM @due WHERE priority = @priority;
      SET @room = @room - @taken;
      -- Another worker took some of a lane's share, which a second lane might have filled.
      IF @taken < (SELECT COUNT(*) FROM @earliest) SET @more = 1;
      DELETE FROM @earliest;
      UPDATE l SET share = 0,
        quota = l.quota - (SELECT COUNT(*) FROM @due d WHERE d.type = l.type AND d.priority = @priority)
      FROM @lanes l WHERE l.priority = @priority;

      -- Callers that take turns on one key can keep its row locked for ever. Report overdue rows that were skipped.
      INSERT INTO @skipped SELECT s.id FROM @lanes l CROSS APPLY (
        SELECT TOP (20) p.id, p.[key], p.available_at FROM ${schema}.pending p WITH (READUNCOMMITTED)
        WHERE ${IN_LANE} AND p.available_at <= DATEADD(second, -1, @now) AND p.token IS NULL
        ORDER BY p.available_at, p.id) s
      WHERE l.priority = @priority AND s.[key] IS NOT NULL AND NOT EXISTS (SELECT 1 FROM @due d WHERE d.id = s.id)
        AND ((@room > 0 AND l.quota > 0) OR s.available_at < (
          SELECT MAX(d.available_at) FROM @due d WHERE d.type = l.type AND d.priority = @priority));

      UPDATE l SET priority = CASE WHEN l.quota > 0 THEN ${topPriority('l.type', 'AND p.priority < @priority')} END
      FROM @lanes l WHERE l.priority = @priority;
      SELECT @priority = MAX(priority) FROM @lanes;
    END;
    SELECT @contended = STRING_AGG(CAST(id AS varchar(max)), ',') FROM @skipped;`;
}

/** The test is repeated on the update, so the token alone says which rows were won. */
function markClaimed(schema: string): string {
  return `
    INSERT INTO @charge SELECT TOP (@charged) id FROM @due ORDER BY priority DESC, available_at, id;
    UPDATE p SET token = @claim, owner = @owner, lease_until = ${plus('@now', '@lease')}, [key] = NULL,
      attempts = p.attempts + CASE WHEN p.token IS NOT NULL AND p.charged = 0 THEN 0 ELSE 1 END,
      recovered = CASE WHEN p.token IS NOT NULL THEN 1 ELSE p.recovered END,
      charged = CASE WHEN p.recovered = 0 AND p.token IS NULL AND p.id IN (SELECT id FROM @charge) THEN 1 ELSE 0 END
    FROM ${schema}.pending p WITH (${TAKE}, FORCESEEK) WHERE p.id IN (SELECT id FROM @due) AND ${CLAIMABLE};

    INSERT INTO @claimed
    SELECT p.id, p.type, p.priority, p.available_at, p.attempts, p.recovered, CASE WHEN p.ordering_key IS NULL THEN 0 ELSE 1 END
    FROM @due d JOIN ${schema}.pending p WITH (READUNCOMMITTED, FORCESEEK) ON p.id = d.id WHERE p.token = @claim;
    IF (SELECT COUNT(*) FROM @claimed) < (SELECT COUNT(*) FROM @due) SET @more = 1;

    INSERT INTO ${schema}.attempt_error (message_id, failed_at, attempt, instance_id, name, message)
    SELECT d.id, @now, d.attempts, d.owner, N'WorkerLostError', N'The worker ended or lost its lease during this attempt.'
    FROM @due d WHERE d.was_charged = 1 AND d.id IN (SELECT id FROM @claimed);`;
}
