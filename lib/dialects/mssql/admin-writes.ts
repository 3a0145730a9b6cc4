import type { MessageState } from '../../core/message';
import type { AdminWrites, Touched } from '../../storage/admin-store';
import type { Database } from './database';
import { nudge } from './ordering';
import { idsOf } from './rows';
import { declareNow, ID, LABEL, STREAM, TAKE, TYPE } from './sql';

const ASKED = 'id IN (SELECT id FROM @ids)';
const WAITING = '(token IS NULL OR lease_until <= @now)';
const CHANGED = 'SELECT stream, 0 AS requested FROM @changed';

function isOneOf(state: string, states: readonly MessageState[]): string {
  return `${state} IN (${states.map((name) => `N'${name}'`).join(', ')})`;
}

/** Each action is one batch, which collects the rows that it changes in `@changed`. */
export class MssqlAdminWrites implements AdminWrites {
  constructor(private readonly db: Database) {}

  retry(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]> {
    const { schema } = this.db;
    const parked = `SELECT c.stream, b.ordering_key FROM @changed c JOIN ${schema}.body b ON b.id = c.id
      WHERE c.ordering_key IS NULL`;
    return this.run(
      ids,
      `DELETE FROM ${schema}.outcome WITH (${TAKE})
       OUTPUT deleted.id, deleted.stream, deleted.type, deleted.blocks_key INTO @changed (id, stream, type, ordering_key)
       WHERE ${ASKED} AND state <> N'Succeeded' AND ${isOneOf('state', states)};
       ${this.forget('cancel_request', 'message_id')}
       INSERT INTO ${schema}.pending (id, available_at, priority, stream, type, ordering_key, parked)
       SELECT c.id, @now, coalesce(b.priority, 0), c.stream, c.type, coalesce(c.ordering_key, b.ordering_key),
         CASE WHEN b.ordering_key IS NOT NULL AND c.ordering_key IS NULL THEN 1 ELSE 0 END
       FROM @changed c LEFT JOIN ${schema}.body b ON b.id = c.id ORDER BY c.id;
       ${nudge(schema, parked)}
       ${CHANGED}`,
    );
  }

  cancel(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]> {
    const { schema } = this.db;
    // A locked row is read dirty rather than waited for. A request that turns out to be needless is swept away.
    return this.run(
      ids,
      `${this.takeWaiting(states)}
       INSERT INTO ${schema}.outcome (id, finished_at, attempts, state, stream, type)
       SELECT id, @now, attempts - CASE WHEN token IS NOT NULL AND charged = 0 THEN 1 ELSE 0 END, N'Cancelled', stream, type
       FROM @changed;
       UPDATE ${schema}.outcome WITH (${TAKE}) SET state = N'Cancelled', finished_at = @now
       OUTPUT inserted.id, inserted.stream, inserted.blocks_key INTO @changed (id, stream, ordering_key)
       WHERE ${ASKED} AND blocks_key IS NOT NULL AND ${isOneOf('state', states)};
       UPDATE o SET blocks_key = NULL FROM ${schema}.outcome o WITH (ROWLOCK, FORCESEEK)
       WHERE o.id IN (SELECT id FROM @changed WHERE ordering_key IS NOT NULL);
       ${this.nudge()}
       DECLARE @held TABLE (id ${ID}, stream ${STREAM});
       INSERT INTO @held (id, stream) SELECT DISTINCT id, stream FROM ${schema}.pending WITH (READUNCOMMITTED)
       WHERE ${ASKED} AND ${isOneOf(`CASE WHEN lease_until > @now THEN N'InProgress' ELSE N'New' END`, states)};
       INSERT INTO ${schema}.cancel_request (message_id) SELECT id FROM @held;
       ${CHANGED} UNION ALL SELECT stream, 1 FROM @held`,
    );
  }

  runNow(ids: readonly string[]): Promise<Touched[]> {
    return this.run(
      ids,
      `UPDATE ${this.db.schema}.pending WITH (${TAKE}) SET available_at = @now
       OUTPUT inserted.id, inserted.stream INTO @changed (id, stream)
       WHERE ${ASKED} AND ${WAITING} AND available_at > @now;
       ${CHANGED}`,
    );
  }

  delete(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]> {
    return this.run(
      ids,
      `${this.takeWaiting(states)}
       DELETE FROM ${this.db.schema}.outcome WITH (${TAKE})
       OUTPUT deleted.id, deleted.stream, deleted.blocks_key INTO @changed (id, stream, ordering_key)
       WHERE ${ASKED} AND ${isOneOf('state', states)};
       ${this.nudge()}
       ${this.forget('attempt_error', 'message_id')}
       ${this.forget('cancel_request', 'message_id')}
       ${this.forget('body', 'id')}
       ${CHANGED}`,
    );
  }

  pause(stream: string): Promise<boolean> {
    const table = `${this.db.schema}.paused_stream`;
    return this.changes(
      `INSERT INTO ${table} (stream, paused_at) SELECT @stream, ${this.db.schema}.[now]()
       WHERE NOT EXISTS (SELECT 1 FROM ${table} WITH (UPDLOCK, HOLDLOCK) WHERE stream = @stream)`,
      stream,
    );
  }

  resume(stream: string): Promise<boolean> {
    return this.changes(`DELETE FROM ${this.db.schema}.paused_stream WHERE stream = @stream`, stream);
  }

  /** Deletes the pending rows that no worker holds. */
  private takeWaiting(states: readonly MessageState[]): string {
    if (!states.includes('New')) return '';
    return `DELETE FROM ${this.db.schema}.pending WITH (${TAKE})
      OUTPUT deleted.id, deleted.stream, deleted.type, deleted.ordering_key,
        deleted.attempts, deleted.token, deleted.charged
      INTO @changed (id, stream, type, ordering_key, attempts, token, charged) WHERE ${ASKED} AND ${WAITING};`;
  }

  private nudge(): string {
    return nudge(this.db.schema, 'SELECT stream, ordering_key FROM @changed');
  }

  private forget(table: string, column: string): string {
    // A scan would wait at the rows of transactions that are still open.
    return `DELETE t FROM ${this.db.schema}.${table} t WITH (FORCESEEK) WHERE t.${column} IN (SELECT id FROM @changed);`;
  }

  private run(ids: readonly string[], batch: string): Promise<Touched[]> {
    const asked = idsOf('ids', ids);
    return this.db.in('autocommit')(
      `${declareNow(this.db.schema)} ${asked.sql}
       DECLARE @changed TABLE (id ${ID} NOT NULL, stream ${STREAM} NOT NULL, type ${TYPE} NULL,
         ordering_key ${LABEL} NULL, attempts int NULL, token ${ID} NULL, charged bit NULL);
       ${batch}`,
      asked.parameters,
    );
  }

  private async changes(statement: string, stream: string): Promise<boolean> {
    const [row] = await this.db.in('autocommit')<{ n: number }>(`${statement}; SELECT @@ROWCOUNT AS n`, { stream });
    return row!.n > 0;
  }
}
