import { erase } from '../lifecycle/erase';
import { applyChanges } from './apply-changes';
import type { Connections } from './connection';
import { featureConditions } from './extensions';
import { lockFinished } from './locks';
import { allOf } from './sql';
import type { Table } from './tables';

/** Deletes old finished messages, oldest first. */
export class MessagePurge {
  /**
   * For each stream, the finish time that its last full batch reached. An index keeps the entries of deleted rows until a
   * vacuum, so a batch that began at the front would walk over all that was purged before. A short batch ends the sweep.
   * The next sweep begins at the front again, where it finds the messages that were locked or committed late.
   */
  private readonly cursors = new Map<string, number>();

  constructor(private readonly connections: Connections) {}

  /** Deletes up to `limit` messages that finished more than `age` ago and block no key. Resolves with how many. */
  async nextBatch(stream: string, age: number, limit: number): Promise<number> {
    const from = this.cursors.get(stream);
    const purged = await this.connections.transaction(async (connection) => {
      const old = await lockFinished<{ finishedAt: number }>(connection, (sql) => ({
        rows: { orderBy: 't.finished_at', limit },
        where: allOf([
          `t.stream = ${sql.value('name', stream)} AND t.blocks_key IS NULL`,
          `t.finished_at < ${sql.value('fromNow', -age)}`,
          from !== undefined && `t.finished_at >= ${sql.value('instant', from)}`,
          ...featureConditions('canPurge', sql, 't.id'),
        ]),
        columns: { finishedAt: sql.millis('t.finished_at') },
        ifLocked: 'skip',
      }));
      await applyChanges(connection, old.flatMap(erase));
      return old;
    });
    const reached = purged.reduce((latest, { finishedAt }) => Math.max(latest, finishedAt), -Infinity);
    // The database's times are finer than milliseconds and may have been rounded up, hence the millisecond less.
    if (purged.length === limit) this.cursors.set(stream, reached - 1);
    else this.cursors.delete(stream);
    return purged.length;
  }
}

/** Deletes up to `limit` rows of a table whose `expires_at` has passed, oldest first. Resolves with how many. */
export function purgeExpired(connections: Connections, table: Table, limit: number): Promise<number> {
  return connections.transaction(async (connection) => {
    const rows = await connection.lock<{ id: string }>((sql) => ({
      table,
      rows: { orderBy: 't.expires_at', limit },
      where: `t.expires_at <= ${sql.now}`,
      columns: { id: 't.id' },
      ifLocked: 'skip',
    }));
    if (rows.length > 0) await connection.write([{ action: 'delete', table, rows }]);
    return rows.length;
  });
}
