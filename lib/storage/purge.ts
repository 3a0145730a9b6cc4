import { erase } from '../lifecycle/erase';
import type { Connections } from './dialect';
import { lockFinished } from './locks';
import { allOf, flag, type Sql } from './sql';
import { applyChanges, remove, writeRows } from './writer';

/** Deletes old finished messages, oldest first. */
export class Purge {
  /**
   * For each stream, the finish time that its last full batch reached. An index keeps the entries of deleted rows until
   * a vacuum, so a batch that began at the front would walk over all that was purged before. A short batch ends the
   * sweep, and the next one begins at the front again, where it finds what was locked or committed late.
   */
  private readonly cursors = new Map<string, number>();

  constructor(private readonly connections: Connections) {}

  async nextBatch(stream: string, age: number, limit: number): Promise<number> {
    const from = this.cursors.get(stream);
    const purged = await this.connections.transaction(async (connection) => {
      const old = await lockFinished<{ finishedAt: number }>(connection, (sql) => ({
        rows: { orderBy: 't.finished_at', limit },
        where: allOf([
          `t.stream = ${sql.value('name', stream)} AND t.blocks_key IS NULL`,
          `t.finished_at < ${sql.value('fromNow', -age)}`,
          from !== undefined && `t.finished_at >= ${sql.value('instant', from)}`,
          isOwedToNone(sql),
        ]),
        columns: { finishedAt: sql.millis('t.finished_at') },
        ifLocked: 'skip',
      }));
      await applyChanges(connection, old.flatMap(erase));
      return old;
    });
    const reached = purged.reduce((latest, { finishedAt }) => Math.max(latest, finishedAt), -Infinity);
    // The database's times are finer than milliseconds, and may have been rounded up.
    if (purged.length === limit) this.cursors.set(stream, reached - 1);
    else this.cursors.delete(stream);
    return purged.length;
  }
}

/** Until a worker has checked an event, a subscription that its publisher could not see may be owed it. */
function isOwedToNone(sql: Sql): string {
  const isChecked = `SELECT ${flag(`e.checked = '1'`)} FROM ${sql.lookup('event', 'e', 'dirty')} WHERE e.id = t.id`;
  return `coalesce((${isChecked}), 1) = 1`;
}

/** Deletes up to `limit` rows whose time has run out, oldest first, and resolves with how many. */
export function purgeExpired(
  connections: Connections,
  table: 'idempotency_key' | 'throttle_mark',
  limit: number,
): Promise<number> {
  return connections.transaction(async (connection) => {
    const expired = await connection.lock<{ id: string }>((sql) => ({
      table,
      rows: { orderBy: 't.expires_at', limit },
      where: `t.expires_at <= ${sql.now}`,
      columns: { id: 't.id' },
      ifLocked: 'skip',
    }));
    await writeRows(
      connection,
      expired.map((row) => remove(table, row)),
    );
    return expired.length;
  });
}
