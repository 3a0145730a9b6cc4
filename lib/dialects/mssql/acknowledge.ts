import type { ClaimRef } from '../../storage/records';
import { addKeys, advanceKeys, DECLARE_KEYS } from './ordering';
import { claimsOf, type Fragment } from './rows';
import { LOCK_OR_WAIT, ID, LABEL, STREAM, TYPE } from './sql';

/**
 * Marks claims Succeeded in bulk. The batch must declare `@now`. The result has the index `n` of each claim that was
 * lost.
 */
export function acknowledgeSql(schema: string, claims: readonly ClaimRef[]): Fragment {
  const { sql: declareClaims, parameters } = claimsOf('claims', claims);
  const sql = `${declareClaims} ${DECLARE_KEYS}
    DECLARE @done TABLE (id ${ID} PRIMARY KEY, token ${ID}, attempts int, stream ${STREAM}, type ${TYPE}, ordering_key ${LABEL});
    DELETE p OUTPUT deleted.id, deleted.token, deleted.attempts, deleted.stream, deleted.type, deleted.ordering_key INTO @done
    FROM ${schema}.pending p WITH (${LOCK_OR_WAIT}, FORCESEEK)
    WHERE EXISTS (SELECT 1 FROM @claims c WHERE c.id = p.id AND c.token = p.token);
    INSERT INTO ${schema}.outcome (id, finished_at, attempts, state, stream, type)
    SELECT id, @now, attempts, N'Succeeded', stream, type FROM @done;
    IF EXISTS (SELECT 1 FROM @done WHERE ordering_key IS NOT NULL)
    BEGIN
      ${addKeys('SELECT stream, ordering_key FROM @done')}
      ${advanceKeys(schema)}
    END;
    SELECT c.n FROM @claims c WHERE NOT EXISTS (SELECT 1 FROM @done d WHERE d.id = c.id AND d.token = c.token);`;
  return { sql, parameters };
}
