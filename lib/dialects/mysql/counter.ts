import type { Database } from './database';
import { DENIED, hasErrno, isReadOnly } from './errors';
import { POSITIONS_PER_NUDGE } from './nudges';
import type { Source } from './source';
import { integer } from './sql';

/**
 * A message's place in its ordering key's line comes from the AUTO_INCREMENT counter of `nudge`, a table that is mostly
 * empty. A restore may set that counter back, and new messages would then stand before those that wait. This raises it past
 * every waiting message by inserting and deleting a row, which unlike ALTER TABLE needs no more rights and holds up nobody.
 */
export async function raiseCounter(db: Database, source: Source): Promise<void> {
  const { sql } = db;
  const [found] = await db.read(
    [
      `SELECT MAX(p.position) DIV ${POSITIONS_PER_NUDGE} AS highest FROM ${sql.scan('pending', 'p')} FORCE INDEX (pending_order)
     WHERE p.ordering_key IS NOT NULL`,
    ],
    source,
  );
  const { highest } = found!.rows[0] as { highest: number | null };
  if (highest === null) return;
  try {
    await db.transaction(async (transaction) => {
      /** No stream has the empty name, so the row is never taken for a nudge. */
      const use = async (position: number | null): Promise<number> => {
        const [inserted] = await transaction.send([
          `INSERT INTO ${sql.name('nudge')} (position, stream, ordering_key) VALUES (${integer(position)}, '', '')
           ON DUPLICATE KEY UPDATE position = position`,
        ]);
        const used = position ?? inserted!.insertId;
        await transaction.write([`DELETE FROM ${sql.name('nudge')} WHERE position = ${used} AND stream = ''`]);
        return used;
      };
      // If the counter is in order, the position after the highest may be that of a caller's open transaction.
      if ((await use(null)) < highest) await use(highest + 1);
    }, source);
  } catch (error) {
    // A host that may not write enqueues nothing.
    if (!isReadOnly(error) && !hasErrno(error, DENIED)) throw error;
  }
}
