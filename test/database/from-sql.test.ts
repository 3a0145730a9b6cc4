import { defineEvent, defineMessage, handler, type Message } from 'typeorm-outbox';
import { z } from 'zod';
import { dialect } from '../support/database';
import { gate, useHarness } from '../support/harness';
import { callSql, type SqlArguments } from '../support/sql-interface';

const t = useHarness();
const schema = z.object({ id: z.number() });
const Invoice = defineMessage('invoice.send', { schema, retry: { maxAttempts: 2, baseDelay: 0 } });
const Placed = defineEvent('order.placed', { schema });
const consumers = { default: {} };
const basics = { type: 'invoice.send', payload: '{"id": 7}' };
const send = (given: SqlArguments = {}) => callSql(t.dataSource, t.table('send'), { ...basics, ...given });

test("a table's trigger feeds a worker, in the transaction of the insert", async () => {
  const [orders, run] = [t.table('orders'), (sql: string) => t.dataSource.query(sql)];
  await run(`CREATE TABLE ${orders} (id int PRIMARY KEY)`);
  if (dialect === 'mssql') {
    await run(`CREATE TRIGGER ${t.table('on_order')} ON ${orders} AFTER INSERT AS BEGIN
      SET NOCOUNT ON;
      DECLARE @key nvarchar(20) = (SELECT CAST(MAX(id) AS nvarchar(20)) FROM inserted);
      DECLARE @json nvarchar(100) = N'{"id":' + @key + N'}';
      EXEC ${t.table('publish')} N'order.placed', @json, @ordering_key = @key;
      EXEC ${t.table('send')} N'invoice.send', @json, @entity_id = @key;
    END`);
  } else if (dialect === 'mysql') {
    await run(`CREATE TRIGGER ${t.table('on_order')} AFTER INSERT ON ${orders} FOR EACH ROW BEGIN
      CALL ${t.table('publish')}('order.placed', JSON_OBJECT('id', NEW.id), JSON_OBJECT('ordering_key', NEW.id), @id);
      CALL ${t.table('send')}('invoice.send', JSON_OBJECT('id', NEW.id), JSON_OBJECT('entity_id', NEW.id), @id);
    END`);
  } else {
    await run(`CREATE FUNCTION ${t.table('on_order')}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM ${t.table('publish')}('order.placed', to_json(NEW), ordering_key => NEW.id::text);
        PERFORM ${t.table('send')}('invoice.send', to_jsonb(NEW), entity_id => NEW.id::text);
        RETURN NULL;
      END $$;
      CREATE TRIGGER on_order AFTER INSERT ON ${orders} FOR EACH ROW EXECUTE FUNCTION ${t.table('on_order')}()`);
  }
  const [mailed, invoiced] = [gate<Message>(), gate<Message>()];
  await t.worker([handler(Placed.subscription('mail'), mailed.open), handler(Invoice, invoiced.open)]);

  const undone = t.dataSource.transaction(async (tx) => {
    await tx.query(`INSERT INTO ${orders} VALUES (1)`);
    throw new Error('undo');
  });
  await expect(undone).rejects.toThrow('undo');
  await run(`INSERT INTO ${orders} VALUES (2)`);
  expect(await invoiced.opened).toMatchObject({ payload: { id: 2 }, entityId: '2' });
  const { payload, eventId } = await mailed.opened;
  expect(payload).toEqual({ id: 2 });
  expect(await t.get(eventId!)).toMatchObject({ type: 'order.placed', state: 'Succeeded' });
  expect(await t.count('body')).toBe(3);
});

test('send takes the enqueue options, and returns a UUIDv7 of this moment', async () => {
  const labels = { entity_id: '7', user_id: 'u', tenant_id: 'acme', correlation_id: 'c', group_key: 'a"b' };
  const id = await send({ ...labels, stream: 'mail', metadata: '{"a": "é"}', priority: 5, delay: 3_600_000 });
  const message = (await t.get(id))!;
  expect(message).toMatchObject({
    stream: 'mail',
    priority: 5,
    payload: { id: 7 },
    metadata: { a: 'é' },
    state: 'New',
  });
  expect(message).toMatchObject({ entityId: '7', userId: 'u', tenantId: 'acme', correlationId: 'c' });
  expect(+message.availableAt - +message.createdAt).toBe(3_600_000);
  expect(id).toMatch(/^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  expect(Math.abs(parseInt(id.replace('-', '').slice(0, 12), 16) - +message.createdAt)).toBeLessThan(60_000);
  const [{ extras }] = await t.dataSource.query(`SELECT CAST(extras AS char(99)) AS extras FROM ${t.table('body')}`);
  expect(JSON.parse(extras)).toEqual({ group: 'a"b' });

  const later = await t.get(await send({ available_at: '2100-01-01T02:00:00+02:00', payload: '"text"' }));
  expect(later).toMatchObject({ availableAt: new Date('2100-01-01T00:00:00Z'), payload: 'text' });
});

test('keys and idempotency keys are shared with TypeScript', async () => {
  const queue = t.host().queue('autocommit');
  const waiting = await queue.enqueue(Invoice, { id: 1 }, { key: 'k' });
  expect(await send({ key: 'k' })).toBe(waiting);
  expect((await t.get(waiting))?.payload).toEqual({ id: 1 });
  expect(await send({ key: 'k', on_conflict: 'replace' })).toBe(waiting);
  expect((await t.get(waiting))?.payload).toEqual({ id: 7 });
  expect(await send({ key: 'l' })).toBe(await queue.enqueue(Invoice, { id: 1 }, { key: 'l' }));
  const first = await send({ idempotency_key: 'é', idempotency_window: 86_400_000 });
  expect(await queue.enqueue(Invoice, { id: 1 }, { idempotencyKey: 'é' })).toBe(first);
  expect(await t.count('pending')).toBe(3);
});

test("the worker applies its definition's retry, and fails a payload that its schema refuses once", async () => {
  const [bad, failing] = [await send({ payload: '{"id": "x"}' }), await send({ ordering_key: 'o' })];
  await t.host({ consumers, handlers: [handler(Invoice, () => Promise.reject(new Error('no')))] }).drain();
  expect(await t.get(bad)).toMatchObject({ state: 'Failed', attempts: 1, error: { name: 'InvalidMessageError' } });
  expect(await t.get(failing)).toMatchObject({ state: 'Failed', attempts: 2 });
  expect(await t.count('body')).toBe(2);
});
