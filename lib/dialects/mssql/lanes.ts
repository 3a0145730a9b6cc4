import { CONTENDED_AFTER_MS, MAX_CONTENDED, type ClaimRequest } from '../../storage/records';
import type { Query } from './database';
import { BINARY, declareNow, ID, LOCK_OR_SKIP, TYPE, TYPE_VARIABLE, READ_OR_SKIP } from './sql';

// A lane is the rows of one stream, type and priority. It is one range of the index pending_claim, in the order in
// which the rows should run. A claim reads lane by lane, so that it seldom reads past rows of other types or rows that
// are not due.

const IN_LANE = 'p.stream = @stream AND p.type = l.type AND p.parked = 0 AND p.priority = @priority';
export const CLAIMABLE = 'p.available_at <= @now AND p.parked = 0 AND (p.token IS NULL OR p.lease_until <= @now)';

/** Up to this many types, or priorities, get a seek each. Past that, one statement deals with all the rest. */
const FEW = 8;
/** Bounds the passes of the loop in `lockDue` that take nothing, because every due row of their lanes is locked. */
const EMPTY_TURNS = 100;

/**
 * A subquery for the highest priority among a type's rows. It counts locked rows too, or a lane whose rows are all
 * locked would never be reported as contended.
 */
function topPriority(schema: string, type: string, condition = ''): string {
  return `(SELECT TOP (1) p.priority FROM ${schema}.pending p WITH (READUNCOMMITTED)
    WHERE p.stream = @stream AND p.type = ${type} AND p.parked = 0 ${condition} ORDER BY p.priority DESC)`;
}

/**
 * Whether a claim is sure to find nothing. This is cheaper than a claim, whose table variables the server would create
 * anew for each poll.
 */
export async function isIdle(schema: string, query: Query, { stream, types }: ClaimRequest): Promise<boolean> {
  const busy = await query(
    `${declareNow(schema)}
     SELECT 1 AS busy WHERE EXISTS (SELECT 1 FROM ${schema}.paused_stream WHERE stream = @stream)
       OR EXISTS (SELECT 1 FROM ${schema}.nudge WITH (${READ_OR_SKIP}) WHERE stream = @stream)
       OR EXISTS (
         SELECT 1 FROM (SELECT CAST(value AS ${TYPE_VARIABLE}) ${BINARY} AS type FROM STRING_SPLIT(@names, NCHAR(10))) t
         CROSS APPLY ${topPriority(schema, 't.type')} l
         WHERE ${topPriority(schema, 't.type', 'AND p.priority < l.priority')} IS NOT NULL
           OR ${topPriority(schema, 't.type', `AND p.priority = l.priority AND ${CLAIMABLE}`)} IS NOT NULL);`,
    { stream, names: types.map(({ name }) => name).join('\n') },
  );
  return busy.length === 0;
}

/**
 * Locks due rows of the types in `@types` into `@due`, one priority at a time from the highest down. In `@lanes`, a
 * type's `quota` is how many more rows it may have, and its `share` is how many it gets at the current priority.
 */
export function lockDue(schema: string): string {
  const due = (count: string, hints: string): string =>
    `CROSS APPLY (SELECT TOP (${count}) p.id, p.available_at, p.charged, p.attempts, p.owner
      FROM ${schema}.pending p WITH (${hints}) WHERE ${IN_LANE} AND ${CLAIMABLE} ORDER BY p.available_at, p.id) d`;
  const nextLanes = (condition: string): string =>
    `UPDATE l SET priority = CASE WHEN l.quota > 0 THEN ${topPriority(schema, 'l.type', condition)} END
     FROM @lanes l WHERE l.priority = @priority;`;
  return `
    DECLARE @lanes TABLE (type ${TYPE}, quota int, priority int, share int);
    DECLARE @earliest TABLE (type ${TYPE});
    DECLARE @skipped TABLE (id ${ID});
    DECLARE @room int = @limit, @priority int, @sharing int, @taken int, @turn int = 0;
    ${dropAbsentTypes(schema)}
    INSERT INTO @lanes SELECT t.name, t.amount, ${topPriority(schema, 't.name')}, 0 FROM @types t WHERE t.amount > 0;
    SELECT @priority = MAX(priority) FROM @lanes;
    WHILE @room > 0 AND @priority IS NOT NULL AND @turn < @limit + ${EMPTY_TURNS}
    BEGIN
      UPDATE @lanes SET share = CASE WHEN quota < @room THEN quota ELSE @room END WHERE priority = @priority;
      SET @sharing = @@ROWCOUNT;
      -- The earliest rows can only be in the lanes whose first rows are the earliest.
      IF @sharing > @room
        UPDATE @lanes SET share = 0 WHERE priority = @priority AND type NOT IN (
          SELECT TOP (@room) l.type FROM @lanes l ${due('1', READ_OR_SKIP)}
          WHERE l.priority = @priority ORDER BY d.available_at, d.id);
      IF @sharing > 1
      BEGIN
        -- Merge the lanes to learn each one's share, so that no row is locked and then left.
        INSERT INTO @earliest SELECT TOP (@room) l.type FROM @lanes l ${due('l.share', READ_OR_SKIP)}
        WHERE l.share > 0 ORDER BY d.available_at, d.id;
        UPDATE l SET share = (SELECT COUNT(*) FROM @earliest e WHERE e.type = l.type) FROM @lanes l WHERE l.share > 0;
      END;

      INSERT INTO @due SELECT d.id, l.type, @priority, d.available_at, d.charged, d.attempts, d.owner
      FROM @lanes l ${due('l.share', LOCK_OR_SKIP)} WHERE l.share > 0;
      SET @taken = @@ROWCOUNT;
      SET @room = @room - @taken;
      -- Another worker took some of a lane's share, which a second lane might have filled.
      IF @taken < (SELECT COUNT(*) FROM @earliest) SET @more = 1;
      DELETE FROM @earliest;
      UPDATE l SET quota = l.quota - (SELECT COUNT(*) FROM @due d WHERE d.type = l.type AND d.priority = @priority)
      FROM @lanes l WHERE l.share > 0;
      ${findContended(schema)}
      UPDATE @lanes SET share = 0;

      -- After a few lanes, one pass over the index goes straight to the next priority that has anything due.
      IF @room > 0 AND @turn < ${FEW} ${nextLanes('AND p.priority < @priority')}
      IF @room > 0 AND @turn >= ${FEW} ${nextLanes(`AND p.priority < @priority AND ${CLAIMABLE}`)}
      SELECT @priority = MAX(priority) FROM @lanes;
      SET @turn = @turn + 1;
    END;
    SELECT @contended = STRING_AGG(CAST(id AS varchar(max)), ',') FROM @skipped;`;
}

/**
 * Removes from `@types` the types that have no rows, which among many types may be most. One seek finds the next type
 * that has rows, and so rules out all types that sort before it.
 */
function dropAbsentTypes(schema: string): string {
  return `DECLARE @hop int = 0, @passed ${TYPE_VARIABLE} = N'', @present ${TYPE_VARIABLE};
    WHILE @hop < ${FEW} AND (SELECT COUNT(*) FROM @types WHERE name > @passed) > ${FEW}
    BEGIN
      SET @present = (SELECT TOP (1) p.type FROM ${schema}.pending p WITH (READUNCOMMITTED)
        WHERE p.stream = @stream AND p.type > @passed ORDER BY p.type);
      DELETE FROM @types WHERE name > @passed AND (@present IS NULL OR name < @present);
      SET @passed = @present;
      SET @hop = @hop + 1;
    END;`;
}

/**
 * Collects in `@skipped` the rows with a `key` that have been due for long, and that the claim skipped as locked.
 * Callers that enqueue under one key in turn can keep its row locked for ever, so the worker has to be told.
 */
function findContended(schema: string): string {
  return `INSERT INTO @skipped SELECT s.id FROM @lanes l CROSS APPLY (
      SELECT TOP (${MAX_CONTENDED}) p.id, p.[key], p.available_at FROM ${schema}.pending p WITH (READUNCOMMITTED)
      WHERE ${IN_LANE} AND p.available_at <= DATEADD(millisecond, -${CONTENDED_AFTER_MS}, @now) AND p.token IS NULL
      ORDER BY p.available_at, p.id) s
    WHERE l.priority = @priority AND (@room > 0 OR l.share > 0)
      AND s.[key] IS NOT NULL AND NOT EXISTS (SELECT 1 FROM @due d WHERE d.id = s.id)
      AND ((@room > 0 AND l.quota > 0) OR s.available_at < (
        SELECT MAX(d.available_at) FROM @due d WHERE d.type = l.type AND d.priority = @priority));`;
}
