import { isPlainSuccess, type Settlement, type SettleResult } from '../../storage/records';
import type { Database, Query } from './database';
import { toStatements, writeMessages } from './enqueue';
import { addKeys, advanceKeys, DECLARE_KEYS } from './ordering';
import { claimsOf, MAX_TABLE_ROWS, tableOf } from './rows';
import { declareNow, ID, LABEL, plus, slices, STREAM, TYPE, UNLOCKED } from './sql';

// The ways out of InProgress. Each matches the claim's token, so a late worker changes nothing.

const COLUMNS = {
  id: ID,
  token: ID,
  state: 'nvarchar(10)',
  refund: 'int',
  delay: 'bigint',
  blocksKey: 'bit',
  name: 'nvarchar(max)',
  message: 'nvarchar(max)',
  stack: 'nvarchar(max)',
};

/** Whether they go in one batch, and so need no transaction around them. */
export function fitOneBatch(settlements: readonly Settlement[]): boolean {
  if (settlements.every(isPlainSuccess)) return true;
  return settlements.length <= MAX_TABLE_ROWS && settlements.every(({ followUp }) => !followUp);
}

export async function applySettlements(
  db: Database,
  query: Query,
  settlements: readonly Settlement[],
): Promise<SettleResult[]> {
  if (settlements.every(isPlainSuccess)) return acknowledge(db, query, settlements);
  const results: SettleResult[] = [];
  for (const slice of slices(settlements, MAX_TABLE_ROWS)) results.push(...(await settle(db, query, slice)));
  const followUps = settlements.flatMap(({ followUp, state }, i) => (followUp && results[i] === state ? followUp : []));
  await writeMessages(db, query, toStatements(followUps));
  return results;
}

/** Marks claims Succeeded in bulk. */
async function acknowledge(
  { schema }: Database,
  query: Query,
  settlements: readonly Settlement[],
): Promise<SettleResult[]> {
  const claims = claimsOf('claims', settlements);
  const lost = await query<{ n: number }>(
    `${declareNow(schema)} ${claims.sql} ${DECLARE_KEYS}
     DECLARE @done TABLE (id ${ID} PRIMARY KEY, token ${ID}, attempts int, stream ${STREAM}, type ${TYPE}, ordering_key ${LABEL});
     DELETE p OUTPUT deleted.id, deleted.token, deleted.attempts, deleted.stream, deleted.type, deleted.ordering_key INTO @done
     FROM ${schema}.pending p WITH (ROWLOCK, FORCESEEK)
     WHERE EXISTS (SELECT 1 FROM @claims c WHERE c.id = p.id AND c.token = p.token);
     INSERT INTO ${schema}.outcome (id, finished_at, attempts, state, stream, type)
     SELECT id, @now, attempts, N'Succeeded', stream, type FROM @done;
     IF EXISTS (SELECT 1 FROM @done WHERE ordering_key IS NOT NULL)
     BEGIN
       ${addKeys('SELECT stream, ordering_key FROM @done')}
       ${advanceKeys(schema)}
     END;
     SELECT c.n FROM @claims c WHERE NOT EXISTS (SELECT 1 FROM @done d WHERE d.id = c.id AND d.token = c.token);`,
    claims.parameters,
  );
  const results = new Array<SettleResult>(settlements.length).fill('Succeeded');
  for (const { n } of lost) results[n] = 'lost';
  return results;
}

async function settle({ schema }: Database, query: Query, settlements: readonly Settlement[]): Promise<SettleResult[]> {
  const asked = tableOf(
    's',
    COLUMNS,
    settlements.map(({ error, refund, ...rest }) => ({
      ...rest,
      ...{ refund: Number(refund), name: error?.name, message: error?.message, stack: error?.stack },
    })),
  );
  const rows = await query<{ result: SettleResult }>(
    `${declareNow(schema)} ${asked.sql} ${DECLARE_KEYS}
     DECLARE @mine TABLE (id ${ID} PRIMARY KEY, n int, state nvarchar(10), refund int, due datetime2(6), blocks bit,
       attempts int, owner ${LABEL}, stream ${STREAM}, type ${TYPE}, ordering_key ${LABEL});
     -- Written first, so that the rows are ours from here to the commit.
     UPDATE p SET charged = 0 FROM ${schema}.pending p WITH (ROWLOCK, FORCESEEK)
     WHERE EXISTS (SELECT 1 FROM @s s WHERE s.id = p.id AND s.token = p.token);
     INSERT INTO @mine
     SELECT p.id, s.n,
       CASE WHEN s.state <> N'Succeeded'
         AND EXISTS (SELECT 1 FROM ${schema}.cancel_request r WITH (${UNLOCKED}) WHERE r.message_id = s.id)
         THEN N'Cancelled' ELSE s.state END,
       s.refund, COALESCE(${plus('@now', 's.delay')}, p.available_at), s.blocksKey,
       p.attempts, p.owner, p.stream, p.type, p.ordering_key
     FROM @s s JOIN ${schema}.pending p WITH (FORCESEEK) ON p.id = s.id AND p.token = s.token;

     INSERT INTO ${schema}.attempt_error (message_id, failed_at, attempt, instance_id, name, message, stack)
     SELECT m.id, @now, m.attempts, m.owner, s.name, s.message, s.stack
     FROM @mine m JOIN @s s ON s.n = m.n WHERE s.name IS NOT NULL AND s.refund = 0;

     UPDATE p SET token = NULL, owner = NULL, lease_until = NULL, attempts = p.attempts - m.refund,
       recovered = CASE WHEN m.refund = 1 THEN p.recovered ELSE 0 END, available_at = m.due
     FROM @mine m JOIN ${schema}.pending p WITH (ROWLOCK, FORCESEEK) ON p.id = m.id WHERE m.state = N'New';

     DELETE p FROM ${schema}.pending p WITH (ROWLOCK, FORCESEEK) WHERE p.id IN (SELECT id FROM @mine WHERE state <> N'New');
     INSERT INTO ${schema}.outcome (id, finished_at, attempts, state, stream, type, error_name, error_message, blocks_key)
     SELECT m.id, @now, m.attempts - m.refund, m.state, m.stream, m.type,
       CASE WHEN m.state = N'Failed' THEN s.name END, CASE WHEN m.state = N'Failed' THEN s.message END,
       CASE WHEN m.state = N'Failed' AND m.blocks = 1 THEN m.ordering_key END
     FROM @mine m JOIN @s s ON s.n = m.n WHERE m.state <> N'New';

     ${addKeys(`SELECT stream, ordering_key FROM @mine WHERE state <> N'New' AND NOT (state = N'Failed' AND blocks = 1)`)}
     ${advanceKeys(schema)}
     SELECT COALESCE(m.state, N'lost') AS result FROM @s s LEFT JOIN @mine m ON m.n = s.n ORDER BY s.n;`,
    asked.parameters,
  );
  return rows.map(({ result }) => result);
}
