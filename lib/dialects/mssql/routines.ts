import { contentLength } from '../../storage/batches';
import type { Owed } from '../../storage/dialect';
import type { NewMessage } from '../../storage/records';
import type { Parameters } from './database';
import { tableOf, type Fragment } from './rows';
import { instant, TYPE, TYPE_VARIABLE } from './sql';

// Calls of the procedures that the SQL interface uses too. Each set of arguments is in the procedure's order.

const [ID, LABEL, TEXT] = ['char(36)', 'nvarchar(255)', 'nvarchar(max)'];
const NAME = { id: ID, type: TYPE_VARIABLE };
const KEY = { idempotencyKey: LABEL, window: 'bigint' };
const MESSAGE = {
  ...{ isEvent: 'bit', ...NAME, stream: LABEL, priority: 'int', delay: 'bigint', availableAt: 'datetime2(6)' },
  ...{ length: 'int', payload: TEXT, metadata: TEXT, extras: TEXT, retry: TEXT },
  ...{ entityId: LABEL, userId: LABEL, tenantId: LABEL, correlationId: LABEL },
  ...{ orderingKey: LABEL, key: LABEL, replace: 'bit', ...KEY },
};

const ANSWERS = 'SELECT asked, holder FROM @written';

export function writeEachSql(schema: string, batch: readonly NewMessage[], isEvent: boolean): Fragment {
  const withStreams = `SELECT w.asked, w.holder, s.stream AS streams FROM @written w
    LEFT JOIN ${schema}.subscription s WITH (READCOMMITTED) ON s.event = w.type`;
  return writeEach(`${schema}.write_message`, MESSAGE, toRows(batch, isEvent), isEvent ? withStreams : ANSWERS);
}

/** Needs `@now`, which the whole batch shares. Its result has the id that waits in place of each whose key was taken. */
export function writeKeyedSql(schema: string, batch: readonly NewMessage[]): Fragment {
  const merged = 'SELECT asked, holder AS waiting FROM @written WHERE holder <> asked';
  return writeEach(`${schema}.write_message`, MESSAGE, toRows(batch, false), merged, ', @now');
}

export function reserveKeysSql(schema: string, batch: readonly NewMessage[]): Fragment {
  const rows = batch.map((message) => ({ ...message, ...keyOf(message) }));
  return writeEach(`${schema}.take_idempotency_key`, { ...NAME, ...KEY, tenantId: LABEL }, rows, ANSWERS);
}

export function deliverSql(schema: string, batch: readonly Owed[]): Fragment {
  const rows = batch.map(({ eventId, subscription }) => ({ ...subscription, eventId }));
  return callEach(`${schema}.deliver`, { eventId: ID, name: LABEL, stream: LABEL, priority: 'int' }, rows, ';');
}

function toRows(batch: readonly NewMessage[], isEvent: boolean): Record<keyof typeof MESSAGE, Parameters[string]>[] {
  return batch.map((message) => ({
    ...message,
    ...keyOf(message),
    isEvent,
    availableAt: message.availableAt && instant(message.availableAt),
    length: contentLength(message),
  }));
}

function keyOf({ idempotency }: NewMessage): Record<keyof typeof KEY, Parameters[string]> {
  return { idempotencyKey: idempotency?.key, window: idempotency?.window };
}

/** Calls a procedure that gives the holder of a message's key, and gathers its answers in `@written`. */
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

/** Calls a procedure for each row, in order. `rest` ends each call. */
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
