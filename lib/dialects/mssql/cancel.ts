import type { CancelResult } from '../../core/message';
import type { Query } from './database';
import { nudge } from './ordering';
import { asId, declareNow, ID, LABEL, STREAM, TAKE, TYPE, UNLOCKED } from './sql';

const DECLARE_ENDED = `DECLARE @ended TABLE (id ${ID}, attempts int, token ${ID}, charged bit,
  stream ${STREAM}, type ${TYPE}, ordering_key ${LABEL});`;
const INTO_ENDED = `OUTPUT deleted.id, deleted.attempts, deleted.token, deleted.charged, deleted.stream, deleted.type,
  deleted.ordering_key INTO @ended`;

function recordEnded(schema: string): string {
  return `INSERT INTO ${schema}.outcome (id, finished_at, attempts, state, stream, type)
    SELECT id, @now, attempts - CASE WHEN token IS NOT NULL AND charged = 0 THEN 1 ELSE 0 END, N'Cancelled', stream, type
    FROM @ended;
    ${nudge(schema, 'SELECT stream, ordering_key FROM @ended')}`;
}

export async function cancel(schema: string, query: Query, id: string): Promise<CancelResult> {
  const [row] = await query<{ result: CancelResult }>(
    `${declareNow(schema)} ${DECLARE_ENDED}
     DECLARE @message char(36) = ${asId('@id')}, @result nvarchar(10), @stream nvarchar(100), @key nvarchar(255);
     WHILE @result IS NULL
     BEGIN
       -- Under READ COMMITTED the lock on a row that fails the test is given up. A stricter level would keep it and
       -- stall the acknowledgement, so the row is looked at first.
       IF EXISTS (SELECT 1 FROM ${schema}.pending WITH (READCOMMITTED, FORCESEEK) WHERE id = @message AND token IS NULL)
         DELETE p ${INTO_ENDED}
         FROM ${schema}.pending p WITH (ROWLOCK, FORCESEEK) WHERE p.id = @message AND p.token IS NULL;
       IF EXISTS (SELECT 1 FROM @ended)
       BEGIN
         ${recordEnded(schema)}
         SET @result = N'cancelled';
       END
       ELSE IF EXISTS (SELECT 1 FROM ${schema}.pending WITH (READCOMMITTED, FORCESEEK) WHERE id = @message)
       BEGIN
         INSERT INTO ${schema}.cancel_request (message_id) VALUES (@message);
         SET @result = N'requested';
       END
       ELSE
       BEGIN
         SELECT @stream = NULL, @key = NULL;
         SELECT @stream = stream, @key = blocks_key FROM ${schema}.outcome WITH (READCOMMITTED) WHERE id = @message;
         IF @stream IS NULL SET @result = N'unknown';
         ELSE IF @key IS NULL SET @result = N'finished';
         ELSE
         BEGIN
           -- If an operator retried or cancelled it meanwhile, this matches nothing and the loop looks again.
           UPDATE o SET state = N'Cancelled', blocks_key = NULL, finished_at = @now
           FROM ${schema}.outcome o WITH (ROWLOCK, FORCESEEK) WHERE o.id = @message AND o.blocks_key IS NOT NULL;
           IF @@ROWCOUNT > 0
           BEGIN
             INSERT INTO ${schema}.nudge (stream, ordering_key) VALUES (@stream, @key);
             SET @result = N'cancelled';
           END;
         END;
       END;
     END;
     SELECT @result AS result;`,
    { id },
  );
  return row!.result;
}

/** Serves requests whose message went back to New, or whose worker died, before the request was seen. */
export function sweepSql(schema: string): string {
  return `${declareNow(schema)} ${DECLARE_ENDED}
    DECLARE @asked TABLE (id ${ID} PRIMARY KEY);
    DECLARE @late TABLE (id ${ID} PRIMARY KEY);
    INSERT INTO @asked SELECT DISTINCT message_id FROM ${schema}.cancel_request WITH (${UNLOCKED});
    DELETE p ${INTO_ENDED}
    FROM ${schema}.pending p WITH (${TAKE}, FORCESEEK)
    WHERE p.id IN (SELECT id FROM @asked) AND (p.token IS NULL OR p.lease_until <= @now);
    ${recordEnded(schema)}

    -- A pending row that is locked looks like none, so a request goes only once its message is seen to have ended.
    INSERT INTO @late SELECT a.id FROM @asked a
    WHERE EXISTS (SELECT 1 FROM ${schema}.outcome o WITH (${UNLOCKED}, FORCESEEK) WHERE o.id = a.id)
      OR NOT EXISTS (SELECT 1 FROM ${schema}.body b WITH (READUNCOMMITTED) WHERE b.id = a.id);
    DELETE r FROM ${schema}.cancel_request r WITH (${TAKE}) WHERE r.message_id IN (SELECT id FROM @late);`;
}
