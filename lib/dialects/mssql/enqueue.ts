import type { NewMessage } from '../../storage/records';
import { contentLength } from '../../storage/write-messages';
import { nudge } from './ordering';
import { writeKeyedSql } from './routines';
import { joined, tableOf, type Fragment } from './rows';
import { asInstant, ID, instant, LABEL, plus, STREAM, TYPE } from './sql';

const COLUMNS = {
  id: ID,
  type: TYPE,
  stream: STREAM,
  priority: 'int',
  delay: 'bigint',
  availableAt: 'nvarchar(30)',
  length: 'int',
  payload: 'nvarchar(max)',
  metadata: 'nvarchar(max)',
  extras: 'nvarchar(max)',
  retry: 'nvarchar(max)',
  entityId: LABEL,
  userId: LABEL,
  tenantId: LABEL,
  correlationId: LABEL,
  orderingKey: LABEL,
  groupId: ID,
};

const DUE = `COALESCE(${asInstant('m.availableAt')}, ${plus('@now', 'm.delay')})`;

/**
 * The SQL that writes messages. The batch must declare `@now`. If any message has a key, the result has a row for each
 * message that was merged into a waiting one.
 */
export function enqueueSql(schema: string, batch: readonly NewMessage[]): Fragment {
  const keyed = batch.filter(({ key }) => key !== null);
  const others = batch.filter(({ key }) => key === null);
  const fragments: Fragment[] = [];
  if (keyed.length > 0) fragments.push(writeKeyedSql(schema, keyed));
  if (others.length > 0) fragments.push(insertSql(schema, others));
  return joined(fragments);
}

/**
 * Inserts messages that have no key. A message with an ordering key starts parked, with a nudge that asks a worker to
 * unpark the key's first message. The ORDER BY makes the identity column `position` follow the order of the batch.
 */
function insertSql(schema: string, batch: readonly NewMessage[]): Fragment {
  const rows = batch.map((message) => ({
    ...message,
    availableAt: message.availableAt && instant(message.availableAt),
    length: contentLength(message),
    groupId: message.groupId,
  }));
  const messages = tableOf('new', COLUMNS, rows);
  const isOrdered = batch.some(({ orderingKey }) => orderingKey !== null);
  const sql = `${messages.sql}
    INSERT INTO ${schema}.body (id, created_at, scheduled_at, priority, content_length, type, stream, entity_id, user_id,
      tenant_id, correlation_id, ordering_key, retry, payload, metadata, extras)
    SELECT m.id, @now, ${DUE}, m.priority, m.length, m.type, m.stream, m.entityId, m.userId,
      m.tenantId, m.correlationId, m.orderingKey, m.retry, m.payload, m.metadata, m.extras
    FROM @new m;
    INSERT INTO ${schema}.pending (id, available_at, priority, stream, type, ordering_key, parked, group_id)
    SELECT m.id, ${DUE}, m.priority, m.stream, m.type, m.orderingKey,
      CASE WHEN m.orderingKey IS NULL THEN 0 ELSE 1 END, m.groupId
    FROM @new m ORDER BY m.n;
    ${isOrdered ? nudge(schema, 'SELECT stream, orderingKey AS ordering_key, priority FROM @new') : ''}`;
  return { sql, parameters: messages.parameters };
}
