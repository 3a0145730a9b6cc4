import type { AdminStore, AttemptErrorRow, MessageRow } from '../../storage/admin-store';
import type { Database } from './database';
import { millis } from './instants';

export class PostgresAdmin implements AdminStore {
  constructor(private readonly db: Database) {}

  async get(id: string): Promise<{ message: MessageRow; errors: AttemptErrorRow[] } | undefined> {
    const { schema } = this.db;
    const [row] = await this.db.in('autocommit')<MessageRow & { errors: string }>(
      `SELECT m.id, m.type, m.stream, m.state, m.attempts, m.priority, m.key, m.ordering_key AS "orderingKey", m.owner,
         m.entity_id AS "entityId", m.user_id AS "userId", m.tenant_id AS "tenantId",
         m.correlation_id AS "correlationId", ${millis('m.created_at')} AS "createdAt",
         ${millis('m.available_at')} AS "availableAt", ${millis('m.finished_at')} AS "finishedAt",
         m.payload::text, m.metadata::text,
         (SELECT coalesce(json_agg(json_build_object('attempt', e.attempt, 'instanceId', e.instance_id,
             'failedAt', ${millis('e.failed_at')}, 'name', e.name, 'message', e.message, 'stack', e.stack)
           ORDER BY e.number), '[]')::text FROM ${schema}.attempt_error e WHERE e.message_id = m.id) AS errors
       FROM ${schema}.message m WHERE m.id = $1`,
      [id],
    );
    if (!row) return undefined;
    const { errors, ...message } = row;
    return { message, errors: JSON.parse(errors) as AttemptErrorRow[] };
  }
}
