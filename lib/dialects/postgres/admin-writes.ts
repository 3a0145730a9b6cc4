import type { MessageState } from '../../core/message';
import type { AdminWrites, Touched } from '../../storage/admin-store';
import type { Database } from './database';

/** Each action is one statement. Its rows are locked first, with SKIP LOCKED, which also tests them again. */
export class PostgresAdminWrites implements AdminWrites {
  private readonly now: string;

  constructor(private readonly db: Database) {
    this.now = `(SELECT ${db.schema}.now())`;
  }

  retry(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]> {
    const { schema } = this.db;
    return this.run(
      `WITH revived AS (
         DELETE FROM ${schema}.outcome WHERE id = ANY (${this.lockOutcomes(`state <> 'Succeeded'`)})
         RETURNING id, stream, type, blocks_key
       ), forgotten AS (
         DELETE FROM ${schema}.cancel_request WHERE message_id IN (SELECT id FROM revived)
       ), queued AS (
         INSERT INTO ${schema}.pending (id, available_at, priority, stream, type, ordering_key, parked, position)
         SELECT id, ${this.now}, priority, stream, type, ordering_key, ordering_key IS NOT NULL AND blocks_key IS NULL,
           CASE WHEN ordering_key IS NOT NULL THEN nextval('${schema}.position') END
         FROM (
           SELECT r.*, coalesce(b.priority, 0) AS priority, coalesce(r.blocks_key, b.ordering_key) AS ordering_key
           FROM revived r LEFT JOIN ${schema}.body b ON b.id = r.id ORDER BY r.id) in_order
         RETURNING stream, ordering_key, parked
       ), nudged AS (
         INSERT INTO ${schema}.nudge (stream, ordering_key) SELECT DISTINCT stream, ordering_key FROM queued WHERE parked
       )
       SELECT stream, 0 AS requested FROM queued`,
      [ids, states],
    );
  }

  cancel(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]> {
    const { schema } = this.db;
    return this.run(
      `WITH ended AS (
         DELETE FROM ${schema}.pending WHERE id = ANY (${this.lockWaiting(`'New' = ANY ($2)`)}) RETURNING *
       ), recorded AS (
         INSERT INTO ${schema}.outcome (id, finished_at, attempts, state, stream, type)
         SELECT id, ${this.now}, attempts - (token IS NOT NULL AND NOT charged)::integer, 'Cancelled', stream, type
         FROM ended
       ), unblocked AS (
         UPDATE ${schema}.outcome o SET state = 'Cancelled', blocks_key = NULL, finished_at = ${this.now}
         FROM ${schema}.outcome was WHERE was.id = o.id AND o.id = ANY (${this.lockOutcomes('blocks_key IS NOT NULL')})
         RETURNING o.stream, was.blocks_key AS ordering_key
       ), changed AS (
         SELECT stream, ordering_key FROM ended UNION ALL SELECT stream, ordering_key FROM unblocked
       ), nudged AS (${this.nudge('changed')}
       ), held AS (
         SELECT id, stream FROM ${schema}.pending
         WHERE id = ANY ($1::uuid[]) AND id NOT IN (SELECT id FROM ended)
           AND CASE WHEN lease_until > ${this.now} THEN 'InProgress' ELSE 'New' END = ANY ($2)
       ), asked AS (
         INSERT INTO ${schema}.cancel_request (message_id) SELECT id FROM held
       )
       SELECT stream, 0 AS requested FROM changed UNION ALL SELECT stream, 1 FROM held`,
      [ids, states],
    );
  }

  runNow(ids: readonly string[]): Promise<Touched[]> {
    return this.run(
      `UPDATE ${this.db.schema}.pending SET available_at = ${this.now}
       WHERE id = ANY (${this.lockWaiting(`available_at > ${this.now}`)}) RETURNING stream, 0 AS requested`,
      [ids],
    );
  }

  delete(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]> {
    const { schema } = this.db;
    return this.run(
      `WITH waiting AS (
         DELETE FROM ${schema}.pending WHERE id = ANY (${this.lockWaiting(`'New' = ANY ($2)`)})
         RETURNING id, stream, ordering_key
       ), finished AS (
         DELETE FROM ${schema}.outcome WHERE id = ANY (${this.lockOutcomes('true')}) RETURNING id, stream, blocks_key
       ), gone AS (
         SELECT * FROM waiting UNION ALL SELECT * FROM finished
       ), nudged AS (${this.nudge('gone')}
       ), errors AS (
         DELETE FROM ${schema}.attempt_error WHERE message_id = ANY (ARRAY(SELECT id FROM gone))
       ), requests AS (
         DELETE FROM ${schema}.cancel_request WHERE message_id = ANY (ARRAY(SELECT id FROM gone))
       ), bodies AS (
         DELETE FROM ${schema}.body WHERE id = ANY (ARRAY(SELECT id FROM gone))
       )
       SELECT stream, 0 AS requested FROM gone`,
      [ids, states],
    );
  }

  async pause(stream: string): Promise<boolean> {
    const sql = `INSERT INTO ${this.db.schema}.paused_stream (stream, paused_at) VALUES ($1, ${this.now})
      ON CONFLICT DO NOTHING RETURNING 1`;
    return (await this.run(sql, [stream])).length > 0;
  }

  async resume(stream: string): Promise<boolean> {
    const sql = `DELETE FROM ${this.db.schema}.paused_stream WHERE stream = $1 RETURNING 1`;
    return (await this.run(sql, [stream])).length > 0;
  }

  private lockWaiting(condition: string): string {
    return `ARRAY(SELECT id FROM ${this.db.schema}.pending
      WHERE id = ANY ($1::uuid[]) AND (token IS NULL OR lease_until <= ${this.now}) AND ${condition}
      FOR UPDATE SKIP LOCKED)`;
  }

  private lockOutcomes(condition: string): string {
    return `ARRAY(SELECT id FROM ${this.db.schema}.outcome
      WHERE id = ANY ($1::uuid[]) AND state = ANY ($2::text[]) AND ${condition} FOR UPDATE SKIP LOCKED)`;
  }

  /** A parked row is nudged too: a worker may be about to make it the head. */
  private nudge(rows: string): string {
    return `INSERT INTO ${this.db.schema}.nudge (stream, ordering_key)
      SELECT DISTINCT stream, ordering_key FROM ${rows} WHERE ordering_key IS NOT NULL`;
  }

  /** Under a stricter default level than READ COMMITTED, a row that a worker has just changed would be an error. */
  private run<Row>(sql: string, parameters: unknown[]): Promise<Row[]> {
    return this.db.transaction((query) => query<Row>(sql, parameters));
  }
}
