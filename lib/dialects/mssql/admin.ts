import type { AdminStore, AttemptErrorRow, MessageRow } from '../../storage/admin-store';
import type { Database } from './database';
import { asId, millis } from './sql';

export class MssqlAdmin implements AdminStore {
  constructor(private readonly db: Database) {}

  async get(id: string): Promise<{ message: MessageRow; errors: AttemptErrorRow[] } | undefined> {
    const { schema } = this.db;
    const query = this.db.in('autocommit');
    const [message] = await query<MessageRow>(
      `SELECT m.id, m.type, m.stream, m.state, m.attempts, m.priority, m.[key], m.ordering_key AS orderingKey, m.owner,
         m.entity_id AS entityId, m.user_id AS userId, m.tenant_id AS tenantId, m.correlation_id AS correlationId,
         ${millis('m.created_at')} AS createdAt, ${millis('m.available_at')} AS availableAt,
         ${millis('m.finished_at')} AS finishedAt, m.payload, m.metadata
       FROM ${schema}.message m WHERE m.id = ${asId('@id')}`,
      { id },
    );
    if (!message) return undefined;
    const errors = await query<AttemptErrorRow>(
      `SELECT attempt, instance_id AS instanceId, ${millis('failed_at')} AS failedAt, name, message, stack
       FROM ${schema}.attempt_error WHERE message_id = ${asId('@id')} ORDER BY number`,
      { id },
    );
    return { message, errors };
  }
}
