// A claim is one batch, so that no lock is held between round trips: SQL Server cannot end the transaction of a worker
// that has frozen. The batch gives nudged ordering keys their heads, locks due rows into `@due`, marks those rows as
// claimed, commits, and then reads their bodies. `lanes.ts` fills `@due` for a plain claim, and `groups.ts` for a
// throttle's.
//
// The invariant is that a message is returned only if its row carries this claim's token. For example, if 10 rows are
// in `@due` and the update skips one, the claim returns 9 messages and sets `more`, so that the worker claims again.
import { WORKER_LOST } from '../../lifecycle/recover';
import type { WorkerIdentity } from '../../storage/dialect';
import type { ClaimedMessage, ClaimRequest, ClaimResult } from '../../storage/records';
import { lockChosen } from './groups';
import { CLAIMABLE, lockDue } from './lanes';
import { addKeys, advanceKeys, DECLARE_KEYS, KEYS_PER_BATCH } from './ordering';
import { namesOf, type Fragment } from './rows';
import { asId, declareNow, ID, LABEL, millis, plus, STREAM, LOCK_OR_SKIP, TYPE, READ_OR_SKIP } from './sql';
import type { WorkerPool } from './worker-pool';

/**
 * What every row of a claim's result repeats. A claim that took no message has one row, with only these columns set.
 */
interface Summary {
  readonly paused: boolean;
  readonly more: boolean;
  readonly outrun: boolean;
  readonly contended: string | null;
}

export async function claim(
  schema: string,
  pool: WorkerPool,
  { instanceId, lease }: WorkerIdentity,
  { stream, types, limit, charged, token, inlineLength, choice, onDoubt }: ClaimRequest,
): Promise<ClaimResult> {
  const lock = choice ? lockChosen(schema, choice) : lockLanes(schema, types, limit);
  const inline = (column: string): string =>
    `CAST(CASE WHEN b.content_length <= @inlineLength THEN b.${column} END AS nvarchar(max)) AS ${column}`;
  // The bodies are read after the commit, so that a worker that is slow to receive them holds no locks.
  const rows = await pool.commitThenRead<Summary & ClaimedMessage>(
    `${declareNow(schema)}
     DECLARE @claim char(36) = ${asId('@token')}, @paused bit = 0, @more bit = 0, @outrun bit = 0, @contended varchar(max);
     DECLARE @due TABLE (id ${ID} PRIMARY KEY, type ${TYPE}, priority int, available_at datetime2(6),
       was_charged bit, attempts int, owner ${LABEL});
     DECLARE @charge TABLE (id ${ID} PRIMARY KEY);
     DECLARE @claimed TABLE (id ${ID} PRIMARY KEY, type ${TYPE}, priority int, available_at datetime2(6),
       attempts int, recovered bit, ordered bit);
     IF EXISTS (SELECT 1 FROM ${schema}.paused_stream WHERE stream = @stream) SET @paused = 1;
     ELSE
     BEGIN
       ${takeNudges(schema)}
       ${lock.sql}
       IF EXISTS (SELECT 1 FROM @due)
       BEGIN
         ${markClaimed(schema)}
       END;
     END;`,
    `SELECT @paused AS paused, @more AS more, @outrun AS outrun, @contended AS contended, c.id, c.type, c.attempts, c.recovered, c.ordered,
       CAST(CASE WHEN EXISTS (SELECT 1 FROM ${schema}.cancel_request r WITH (${READ_OR_SKIP}, FORCESEEK) WHERE r.message_id = c.id)
         THEN 1 ELSE 0 END AS bit) AS cancelRequested,
       CAST(CASE WHEN b.content_length > @inlineLength THEN 1 ELSE 0 END AS bit) AS deferred,
       ${millis('b.created_at')} AS createdAt, ${millis('b.scheduled_at')} AS scheduledAt, b.entity_id AS entityId,
       b.user_id AS userId, b.tenant_id AS tenantId, b.correlation_id AS correlationId, b.retry,
       ${inline('payload')}, ${inline('metadata')}, ${inline('extras')}
     FROM (SELECT 1 AS one) summary
     LEFT JOIN @claimed c ON 1 = 1
     LEFT JOIN ${schema}.body b WITH (FORCESEEK) ON b.id = c.id
     ORDER BY c.priority DESC, c.available_at, c.id;`,
    { ...lock.parameters, stream, charged, token, inlineLength, lease, owner: instanceId },
    () => onDoubt?.(true),
  );
  const { paused, more, outrun, contended } = rows[0]!;
  const messages = rows
    .filter(({ id }) => id !== null)
    .map(({ paused, more, outrun, contended, ...message }) => message);
  return { messages, paused, more, contended: contended?.split(',') ?? [], ...(outrun && { wasOutrun: true }) };
}

function lockLanes(schema: string, types: ClaimRequest['types'], limit: number): Fragment {
  const wanted = namesOf(
    'types',
    types.map(({ name }) => name),
    types.map((type) => Math.min(type.limit, limit)),
  );
  return { sql: `${wanted.sql}\n${lockDue(schema)}`, parameters: { ...wanted.parameters, limit } };
}

function takeNudges(schema: string): string {
  return `${DECLARE_KEYS}
    DECLARE @nudges TABLE (position bigint PRIMARY KEY, stream ${STREAM}, ordering_key ${LABEL});
    INSERT INTO @nudges SELECT TOP (${KEYS_PER_BATCH}) position, stream, ordering_key
    FROM ${schema}.nudge WITH (${LOCK_OR_SKIP}) WHERE stream = @stream ORDER BY priority DESC, position;
    IF EXISTS (SELECT 1 FROM @nudges)
    BEGIN
      DELETE n FROM ${schema}.nudge n WITH (${LOCK_OR_SKIP}, FORCESEEK)
      WHERE n.stream = @stream AND n.position IN (SELECT position FROM @nudges);
      ${addKeys('SELECT stream, ordering_key FROM @nudges')}
      ${advanceKeys(schema)}
      IF @advanced > 0 AND (SELECT COUNT(*) FROM @nudges) = ${KEYS_PER_BATCH} SET @more = 1;
    END;`;
}

/**
 * Marks the rows of `@due` as claimed, and records the error of each attempt whose worker vanished. The update tests
 * again that a row is claimable, so afterwards the token alone says which rows were won.
 */
function markClaimed(schema: string): string {
  return `
    INSERT INTO @charge SELECT TOP (@charged) id FROM @due ORDER BY priority DESC, available_at, id;
    UPDATE p SET token = @claim, owner = @owner, lease_until = ${plus('@now', '@lease')}, [key] = NULL,
      attempts = p.attempts + CASE WHEN p.token IS NOT NULL AND p.charged = 0 THEN 0 ELSE 1 END,
      recovered = CASE WHEN p.token IS NOT NULL THEN 1 ELSE p.recovered END,
      charged = CASE WHEN p.recovered = 0 AND p.token IS NULL AND p.id IN (SELECT id FROM @charge) THEN 1 ELSE 0 END
    FROM ${schema}.pending p WITH (${LOCK_OR_SKIP}, FORCESEEK) WHERE p.id IN (SELECT id FROM @due) AND ${CLAIMABLE};

    INSERT INTO @claimed
    SELECT p.id, p.type, p.priority, p.available_at, p.attempts, p.recovered, CASE WHEN p.ordering_key IS NULL THEN 0 ELSE 1 END
    FROM @due d JOIN ${schema}.pending p WITH (READUNCOMMITTED, FORCESEEK) ON p.id = d.id WHERE p.token = @claim;
    IF (SELECT COUNT(*) FROM @claimed) < (SELECT COUNT(*) FROM @due) SET @more = 1;

    INSERT INTO ${schema}.attempt_error (message_id, failed_at, attempt, instance_id, name, message)
    SELECT d.id, @now, d.attempts, d.owner, N'${WORKER_LOST.name}', N'${WORKER_LOST.message}'
    FROM @due d WHERE d.was_charged = 1 AND d.id IN (SELECT id FROM @claimed);`;
}
