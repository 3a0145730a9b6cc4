import type { FailureDefinition } from '../contracts/definition';
import type { Message, MessageFailed, Metadata } from '../contracts/message';
import { isSubscription } from '../enqueue/define-message';
import { eventIdOf } from '../enqueue/extras';
import type { Content, Labels } from '../storage/records';
import { InvalidMessageError } from '../support/handler-errors';
import { parsePayload } from '../support/payload';
import { readJson } from '../support/read-json';
import type { Route } from './registry';

/** A message as stored, apart from its content. */
export interface StoredEnvelope extends Labels {
  readonly id: string;
  readonly type: string;
  readonly createdAt: number | null;
}

/** The message with its payload as it was stored, before any schema. */
export function rawMessage(row: StoredEnvelope, stream: string, content: Content, read = readOrRefuse): Message {
  const message: Message = {
    id: row.id,
    type: row.type,
    stream,
    payload: content.payload === null ? undefined : read(content.payload),
    entityId: row.entityId ?? undefined,
    userId: row.userId ?? undefined,
    tenantId: row.tenantId ?? undefined,
    correlationId: row.correlationId ?? undefined,
    metadata: content.metadata === null ? {} : (read(content.metadata) as Metadata),
    createdAt: new Date(row.createdAt ?? 0),
  };
  return content.extras === null ? message : Object.assign(message, eventIdOf(content.extras));
}

/**
 * An enqueue checks `requireTenant` already. But a message may come from SQL, or from an event's publisher, and neither
 * knows the definition that it is handled under. So the worker checks again.
 */
function requireTenant({ definition }: Route, { tenantId }: Message): void {
  if (tenantId !== undefined || definition.kind === 'failure' || !definition.requireTenant) return;
  throw new InvalidMessageError(
    isSubscription(definition)
      ? `The subscription '${definition.name}' requires a tenant, and the event has none.`
      : `'${definition.name}' requires a tenant, and was enqueued with none.`,
  );
}

/** Gives a message the payload that the route's handlers are to get. It returns a promise only if it has to wait. */
export function readInPlace(route: Route, message: Message, damage: Error | undefined): Promise<void> | undefined {
  if (damage) throw damage;
  requireTenant(route, message);
  const { definition } = route;
  const payload =
    definition.kind === 'failure'
      ? readFailure(definition, message.payload)
      : parsePayload(definition.schema, message.payload);
  const assign = (parsed: unknown): void => {
    (message as { payload: unknown }).payload = parsed;
  };
  if (payload instanceof Promise) return payload.then(assign);
  assign(payload);
  return undefined;
}

async function readFailure({ source }: FailureDefinition, stored: unknown): Promise<MessageFailed> {
  const failure = stored as MessageFailed | null | undefined;
  if (!failure?.message || !failure.error) throw new InvalidMessageError('The stored payload is not a MessageFailed.');
  let { payload } = failure.message;
  try {
    payload = await parsePayload(source.schema, payload);
  } catch {
    // The message may have failed for the very reason that its payload does not parse. The handler gets it as stored.
  }
  return { ...failure, message: { ...failure.message, payload, createdAt: new Date(failure.message.createdAt) } };
}

/** Like {@link rawMessage}, except that a payload or metadata that is not JSON is given as its text. */
export function damagedMessage(row: StoredEnvelope, stream: string, content: Content): Message {
  return rawMessage(row, stream, content, (text) => {
    try {
      return readJson(text);
    } catch {
      return text;
    }
  });
}

function readOrRefuse(text: string): unknown {
  try {
    return readJson(text);
  } catch {
    // The parser's own message would quote the text.
    throw new InvalidMessageError('The stored payload or metadata is not JSON.');
  }
}
