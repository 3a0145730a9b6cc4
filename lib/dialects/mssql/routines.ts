import type { NewDelivery } from '../../storage/connection';
import type { NewMessage } from '../../storage/records';
import { contentLength } from '../../storage/write-messages';
import type { Parameters } from './database';
import { tableOf, type Fragment } from './rows';
import { instant, TYPE, TYPE_VARIABLE } from './sql';

// Events, keys and idempotency keys are written by procedures, so that the library and the SQL interface share their
// rules. The procedures are called by position, so each list of argument types below is in its procedure's order.

const ID = 'char(36)';
const LABEL = 'nvarchar(255)';
const TEXT = 'nvarchar(max)';

const IDEMPOTENCY = { idempotencyKey: LABEL, window: 'bigint' };
const MESSAGE = {
  isEvent: 'bit',
  id: ID,
  type: TYPE_VARIABLE,
  stream: LABEL,
  priority: 'int',
  delay: 'bigint',
  availableAt: 'datetime2(6)',
  length: 'int',
  payload: TEXT,
  metadata: TEXT,
  extras: TEXT,
  retry: TEXT,
  entityId: LABEL,
  userId: LABEL,
  tenantId: LABEL,
  correlationId: LABEL,
  orderingKey: LABEL,
  key: LABEL,
  replace: 'bit',
  ...IDEMPOTENCY,
};

const ANSWERS = 'SELECT asked, holder FROM @written';

/** Calls `write_message` for each message or event. For events, the result has a row for each subscription's stream. */
export function writeEachSql(schema: string, batch: readonly NewMessage[], isEvent: boolean): Fragment {
  const withStreams = `SELECT w.asked, w.holder, s.stream AS streams FROM @written w
    LEFT JOIN ${schema}.subscription s WITH (READCOMMITTED) ON s.event = w.type`;
  return writeEach(`${schema}.write_message`, MESSAGE, toRows(batch, isEvent), isEvent ? withStreams : ANSWERS);
}

/**
 * Writes messages that have a key. The batch must declare `@now`, which all of them share. The result has a row for each
 * message that was merged into a waiting one.
 */
export function writeKeyedSql(schema: string, batch: readonly NewMessage[]): Fragment {
  const merged = 'SELECT asked, holder AS waiting FROM @written WHERE holder <> asked';
  return writeEach(`${schema}.write_message`, MESSAGE, toRows(batch, false), merged, ', @now');
}

/** Takes the idempotency key of each message, and writes no message. */
export function reserveKeysSql(schema: string, batch: readonly NewMessage[]): Fragment {
  const rows = batch.map((message) => ({ ...message, ...idempotencyOf(message) }));
  const types = { id: ID, type: TYPE_VARIABLE, ...IDEMPOTENCY, tenantId: LABEL };
  return writeEach(`${schema}.take_idempotency_key`, types, rows, ANSWERS);
}

/** Writes the messages that stored events still owe to subscriptions. */
export function deliverSql(schema: string, batch: readonly NewDelivery[]): Fragment {
  const rows = batch.map(({ eventId, subscription }) => ({ ...subscription, eventId }));
  return callEach(`${schema}.deliver`, { eventId: ID, name: LABEL, stream: LABEL, priority: 'int' }, rows, ';');
}

function toRows(batch: readonly NewMessage[], isEvent: boolean): Record<keyof typeof MESSAGE, Parameters[string]>[] {
  return batch.map((message) => ({
    ...message,
    ...idempotencyOf(message),
    isEvent,
    availableAt: message.availableAt && instant(message.availableAt),
    length: contentLength(message),
  }));
}

function idempotencyOf({ idempotency }: NewMessage): Record<keyof typeof IDEMPOTENCY, Parameters[string]> {
  return { idempotencyKey: idempotency?.key, window: idempotency?.window };
}

/**
 * For each row, calls a procedure whose output is the id that stands for a message. The answers are gathered in the
 * table variable `@written`, which the query `result` reads. `lastArguments` follow the output argument.
 */
function writeEach<Argument extends string>(
  procedure: string,
  types: Record<Argument, string>,
  rows: readonly Record<NoInfer<Argument>, Parameters[string]>[],
  result: string,
  lastArguments = '',
): Fragment {
  const keep = 'INSERT INTO @written (asked, holder, type) VALUES (@the_id, @holder, @the_type);';
  const { sql, parameters } = callEach(procedure, types, rows, `, @holder OUTPUT${lastArguments}; ${keep}`);
  return {
    sql: `DECLARE @holder ${ID};
      DECLARE @written TABLE (asked ${ID} NOT NULL, holder ${ID} NOT NULL, type ${TYPE} NOT NULL);
      ${sql}
      ${result};`,
    parameters,
  };
}

/** Calls a procedure for each row, in order. `rest` is the SQL that follows the row's arguments in each call. */
function callEach<Argument extends string>(
  procedure: string,
  types: Record<Argument, string>,
  rows: readonly Record<NoInfer<Argument>, Parameters[string]>[],
  rest: string,
): Fragment {
  const names = Object.keys(types) as Argument[];
  const list = (item: (name: Argument) => string): string => names.map(item).join(', ');
  const table = tableOf('m', types, rows);
  const sql = `${table.sql}
    DECLARE @n int = 0, @count int = (SELECT COUNT(*) FROM @m), ${list((name) => `@the_${name} ${types[name]}`)};
    WHILE @n < @count
    BEGIN
      SELECT ${list((name) => `@the_${name} = m.[${name}]`)} FROM @m m WHERE m.n = @n;
      EXEC ${procedure} ${list((name) => `@the_${name}`)}${rest}
      SET @n = @n + 1;
    END;`;
  return { sql, parameters: table.parameters };
}
