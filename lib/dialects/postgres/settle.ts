import { isPlainSuccess, type ClaimRef, type Settlement, type SettleResult } from '../../storage/records';
import type { AcknowledgingCommit } from '../../storage/worker-store';
import { uuidArray } from './arrays';
import type { Database, Query } from './database';
import { toStatements, writeMessages } from './enqueue';

const CLAIM_LOST = 'OB001';

/** One statement, and one more if there are follow-ups. `hold` is given when a handler's transaction surrounds them. */
export async function applySettlements(
  db: Database,
  query: Query,
  settlements: readonly Settlement[],
  hold: number | null,
): Promise<SettleResult[]> {
  if (settlements.every(isPlainSuccess)) return acknowledge(db, query, settlements, hold);
  const [row] = await query<{ results: SettleResult[] }>(`SELECT ${db.schema}.settle($1, $2) AS results`, [
    JSON.stringify(settlements.map(({ followUp, ...settlement }) => settlement)),
    hold,
  ]);
  const { results } = row!;
  const followUps = settlements.flatMap(({ followUp, state }, i) => (followUp && results[i] === state ? followUp : []));
  await writeMessages(db, query, toStatements(followUps));
  return results;
}

/** Two statements cannot share a round trip if they have parameters. A failure of the first skips the second. */
export function acknowledgingCommit(db: Database, { id, token }: ClaimRef): AcknowledgingCommit {
  return {
    sql: `SELECT ${db.schema}.acknowledge_or_fail(${db.literal(id)}, ${db.literal(token)}); COMMIT`,
    meansLost: (error) => (error as { code?: string } | undefined)?.code === CLAIM_LOST,
  };
}

async function acknowledge(
  db: Database,
  query: Query,
  settlements: readonly Settlement[],
  hold: number | null,
): Promise<SettleResult[]> {
  const [row] = await query<{ lost: number[] }>(`SELECT ${db.schema}.acknowledge($1, $2, $3) AS lost`, [
    uuidArray(settlements.map(({ id }) => id)),
    uuidArray(settlements.map(({ token }) => token)),
    hold,
  ]);
  const results = new Array<SettleResult>(settlements.length).fill('Succeeded');
  for (const position of row!.lost) results[position] = 'lost';
  return results;
}
