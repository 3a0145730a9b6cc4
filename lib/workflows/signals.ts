import { v7 as uuidv7 } from 'uuid';
import { z } from 'zod';
import type { SignalDefinition, WorkflowDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import { hasKind } from '../enqueue/define-message';
import { Writer, type Outbox } from '../enqueue/writer';
import { atomically, type Connection } from '../storage/connection';
import { selectWithLatest } from '../storage/latest';
import { hasEnded } from '../storage/locks';
import type { Notification } from '../storage/notifications';
import { allOf, type Sql } from '../storage/sql';
import { tenantCondition, type TenantReach } from '../storage/tenant-reach';
import { NOW } from '../storage/writes';
import { identifier, toMessageId } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { encodePayload } from '../support/payload';
import { tenantOf, type Scope } from '../support/scope';
import { quote } from '../support/text';
import { signalName } from './declarations';

/**
 * The notification that a workflow has been sent a signal. No stream's name begins with a space, so none can clash with
 * it.
 */
export const SIGNAL_SENT: Notification = ' signal';

const byEntity = optionsObject({
  workflow: z.custom<WorkflowDefinition>(
    (value) => hasKind(value, 'job') && (value as WorkflowDefinition).isWorkflow,
    'must be what defineWorkflow() returned',
  ),
  entityId: identifier,
  tenantId: identifier.nullish(),
});

/** The checked target of a signal: the id of a workflow, or all workflows with one definition and entity. */
export type Addressee = string | (z.output<typeof byEntity> & TenantReach);

/** Makes those checks of a signal that need no database. `encoded` rejects if the payload is bad. */
export function checkSignal(
  { maxPayloadBytes }: Outbox['settings'],
  target: unknown,
  { name, schema }: SignalDefinition,
  payload: unknown,
  inherited?: Scope,
): { addressee: Addressee; encoded: Promise<string | null> } {
  const subject = `Cannot send the signal '${name}'`;
  if (typeof target !== 'string' && (typeof target !== 'object' || target === null)) {
    throw new ValidationError(`${subject}: the target must be an id or { workflow, entityId }, not ${quote(target)}`);
  }
  const addressee =
    typeof target === 'string'
      ? target
      : { ...parseOrThrow(byEntity, target, subject, ValidationError), callerTenant: tenantOf(inherited) };
  const bounds = { subject, root: 'payload', maxBytes: maxPayloadBytes, limitName: 'maxPayloadBytes' };
  const encoded = Promise.resolve(encodePayload(schema, payload, bounds));
  encoded.catch(() => undefined);
  return { addressee, encoded };
}

/**
 * Writes a signal for each unfinished workflow that the target matches, and resolves with how many there are. It locks
 * none of those workflows.
 */
export async function sendSignal(
  writer: Writer,
  target: unknown,
  signal: SignalDefinition,
  payload: unknown,
  inherited?: Scope,
): Promise<number> {
  const { store, settings } = writer.outbox;
  const { name } = signal;
  const { addressee, encoded } = checkSignal(settings, target, signal, payload, inherited);
  const isMeant = conditionOf(addressee);
  return writer.write(async (session, notifications) => {
    const text = await encoded;
    if (!isMeant) return 0;
    const { connections } = store;
    const found = await selectWithLatest<{ id: string; tenantId: string | null }>(
      connections.in(session),
      (sql) => `SELECT b.id, b.tenant_id AS "tenantId" FROM ${sql.lookup('body', 'b', 'background')}
        WHERE ${isMeant(sql)} AND NOT ${hasEnded(sql, 'b.id')}`,
    );
    requireOneTenant(addressee, name, found);
    if (found.length === 0) return 0;
    const rows = found.map(({ id }) => ({
      id: uuidv7(),
      workflow_id: id,
      sent_at: NOW,
      seen: false,
      taken: false,
      name,
      payload: text,
    }));
    const write = (connection: Connection): Promise<void> =>
      connection.write([{ action: 'insert', table: 'workflow_signal', rows }]);
    await (rows.length > 1 ? atomically(connections, session, write) : write(connections.in(session)));
    notifications.add(SIGNAL_SENT);
    return rows.length;
  });
}

/**
 * Throws if a caller with no tenant has matched the workflows of several tenants. Their entities only happen to share
 * an id, so the caller cannot mean them all.
 */
export function requireOneTenant(to: Addressee, name: string, found: readonly { tenantId?: string | null }[]): void {
  if (typeof to === 'string' || to.callerTenant !== undefined) return;
  if (new Set(found.map(({ tenantId }) => tenantId)).size <= 1) return;
  throw new ValidationError(
    `Cannot send the signal '${name}': several tenants have a workflow '${to.workflow.name}' with this entityId. ` +
      'Add tenantId to the target, which may be null for no tenant, or call inside withTenant().',
  );
}

/**
 * Sends a signal for an operator, who has its name but not its definition. The workflow checks the payload on receipt.
 */
export async function signalByName(outbox: Outbox, id: string, name: string, payload: unknown): Promise<number> {
  parseOrThrow(signalName, name, 'The name of a signal', ValidationError);
  return sendSignal(new Writer(outbox, 'autocommit'), id, { kind: 'signal', name }, payload);
}

/**
 * The SQL condition that a row `b` of `body` matches the target. Undefined for a malformed id, which matches nothing.
 */
function conditionOf(target: Addressee): ((sql: Sql) => string) | undefined {
  if (typeof target === 'string') {
    const id = toMessageId(target);
    return id === undefined ? undefined : (sql) => `b.id = ${sql.value('id', id)}`;
  }
  const { workflow, entityId } = target;
  return (sql) =>
    allOf([
      `${sql.equals('b.entity_id', entityId)} AND b.entity_id IS NOT NULL`,
      `b.type = ${sql.value('name', workflow.name)}`,
      tenantCondition(sql, target),
    ]);
}

/** The oldest signal of this name that a workflow has not taken. */
export async function nextSignal(
  connection: Connection,
  workflowId: string,
  name: string,
): Promise<{ id: string; sentAt: number; payload: string | null } | undefined> {
  const [next] = await connection.select<{ id: string; sentAt: number; payload: string | null }>(
    (sql) => `SELECT g.id, ${sql.millis('g.sent_at')} AS "sentAt", ${sql.json('g.payload')} AS payload
      FROM ${sql.lookup('workflow_signal', 'g', 'background')}
      WHERE g.workflow_id = ${sql.value('id', workflowId)} AND g.name = ${sql.value('name', name)} AND g.taken = '0'
      ORDER BY g.position ${sql.first(1)}`,
  );
  return next;
}
