import type { FailureDefinition } from '../core/definition';
import { InvalidMessageError } from '../core/handler-errors';
import type { Message, MessageFailed, Metadata } from '../core/message';
import { parsePayload, type Eventually } from '../core/payload';
import type { Content, Labels } from '../storage/records';
import type { Route } from './registry';

/** A message as stored, apart from its content. */
export interface StoredEnvelope extends Labels {
  readonly id: string;
  readonly type: string;
  readonly createdAt: number | null;
}

/** The message with its payload as it was stored, before any schema. */
export function rawMessage(row: StoredEnvelope, stream: string, content: Content, read = readJson): Message {
  return {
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
}

/** The payload that the route's handlers are to get. */
export function readPayload({ definition }: Route, stored: unknown): Eventually<unknown> {
  return definition.kind === 'failure' ? readFailure(definition, stored) : parsePayload(definition.schema, stored);
}

async function readFailure({ source }: FailureDefinition, stored: unknown): Promise<MessageFailed> {
  const failure = stored as MessageFailed | null | undefined;
  if (!failure?.message || !failure.error) throw new InvalidMessageError('The stored payload is not a MessageFailed.');
  let { payload } = failure.message;
  try {
    payload = await parsePayload(source.schema, payload);
  } catch {
    // That it no longer parses may be the very failure, and the handler must still hear of it.
  }
  return { ...failure, message: { ...failure.message, payload, createdAt: new Date(failure.message.createdAt) } };
}

function readJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message would quote the text.
    throw new InvalidMessageError('The stored payload or metadata is not JSON.');
  }
}
