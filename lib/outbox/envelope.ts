import { v7 as uuidv7 } from 'uuid';
import { z } from 'zod';
import { hasKind, type Definition } from '../core/definition';
import { duration } from '../core/duration';
import { ValidationError } from '../core/errors';
import { identifier, instant, key, priority, streamName } from '../core/fields';
import { toJson, type JsonBounds } from '../core/json';
import { LIMITS } from '../core/limits';
import { optionsObject, parseOrThrow } from '../core/parse';
import { encodePayload, lossyRefusal, type Eventually } from '../core/payload';
import { currentScope, type Scope } from '../core/scope';
import { requireStream, type Settings } from '../core/settings';
import { quote } from '../core/text';
import type { NewMessage } from '../storage/records';

const envelopeShape = {
  entityId: identifier.nullish(),
  userId: identifier.nullish(),
  tenantId: identifier.nullish(),
  correlationId: identifier.nullish(),
  metadata: z
    .custom<object>(
      (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
      'must be an object',
    )
    .optional(),
};

export const envelopeOptions = optionsObject(envelopeShape);

const enqueueOptions = optionsObject({
  stream: streamName.optional(),
  ...envelopeShape,
  delay: duration().optional(),
  availableAt: instant.optional(),
  priority: priority.optional(),
  key: key.optional(),
  onConflict: z.enum(['ignore', 'replace']).optional(),
  orderingKey: key.optional(),
});

type Options = z.output<typeof enqueueOptions>;

/** The limits of an enqueue that need no database. */
export type EnvelopeRules = Pick<Settings, 'streams' | 'maxPayloadBytes'>;

/** A message that is due now and has nothing but its type and payload, to be spread and added to. */
export function bareMessage(
  fields: Pick<NewMessage, 'type' | 'stream' | 'priority' | 'retry' | 'payload'>,
): NewMessage {
  return {
    id: uuidv7(),
    type: fields.type,
    stream: fields.stream,
    priority: fields.priority,
    retry: fields.retry,
    payload: fields.payload,
    metadata: null,
    extras: null,
    entityId: null,
    userId: null,
    tenantId: null,
    correlationId: null,
    delay: 0,
    availableAt: null,
    key: null,
    replace: false,
    orderingKey: null,
  };
}

export function retryText({ retry }: Definition): string | null {
  return retry ? JSON.stringify(retry) : null;
}

export function requireKind(value: unknown, kind: Definition['kind'], method: string): void {
  if (hasKind(value, kind)) return;
  const hint = hasKind(value, 'job')
    ? 'Schedule a job with messaging.jobs(tx).schedule().'
    : hasKind(value, 'message')
      ? 'Enqueue a message with messaging.queue(tx).enqueue().'
      : `Pass what ${kind === 'job' ? 'defineJob' : 'defineMessage'}() returned.`;
  const given = hasKind(value, 'job', 'message', 'failure') ? quote((value as Definition).name) : `a ${typeof value}`;
  throw new ValidationError(`${method} takes a ${kind} definition, not ${given}. ${hint}`);
}

/** Checks payloads and options of one definition, and turns them into rows. It does no I/O. */
export class Envelopes {
  private readonly scope: Scope;
  private readonly retry: string | null;

  /** `inherited` applies where the current async scope has nothing to say. */
  constructor(
    private readonly definition: Definition,
    private readonly rules: EnvelopeRules,
    inherited: Scope = {},
  ) {
    this.scope = currentScope() ?? inherited;
    this.retry = retryText(definition);
  }

  seal(subject: string, payload: unknown, given: unknown, schema: z.ZodType = enqueueOptions): Eventually<NewMessage> {
    const { definition, scope } = this;
    const options = given === undefined ? {} : (parseOrThrow(schema, given, subject, ValidationError) as Options);
    const conflict = findConflict(options);
    if (conflict) throw new ValidationError(`${subject}: ${conflict}`);
    const stream = options.stream ?? definition.stream;
    if (schema !== envelopeOptions) requireStream(this.rules.streams, stream, subject, ValidationError);
    const tenantId = options.tenantId ?? scope.tenantId ?? null;
    this.requireTenant(subject, tenantId);
    const metadata = options.metadata ? encodeMetadata(subject, options.metadata) : null;
    const id = uuidv7();
    const finish = (text: string | null): NewMessage => ({
      id,
      type: definition.name,
      stream,
      priority: options.priority ?? definition.priority,
      retry: this.retry,
      payload: text,
      metadata,
      extras: null,
      entityId: options.entityId ?? null,
      userId: options.userId ?? null,
      tenantId,
      correlationId: options.correlationId ?? scope.correlationId ?? null,
      delay: options.delay ?? 0,
      availableAt: options.availableAt ?? null,
      key: options.key ?? null,
      replace: options.onConflict === 'replace',
      orderingKey: options.orderingKey ?? null,
    });
    const text = encodePayload(definition.schema, payload, {
      subject,
      root: definition.kind === 'job' ? 'params' : 'payload',
      maxBytes: this.rules.maxPayloadBytes,
      limitName: 'maxPayloadBytes',
    });
    return typeof text === 'string' || text === null ? finish(text) : text.then(finish);
  }

  private requireTenant(subject: string, tenantId: string | null): void {
    if (!this.definition.requireTenant || tenantId !== null) return;
    throw new ValidationError(`${subject}: it requires a tenant. Give tenantId, or call inside withTenant().`);
  }
}

function findConflict(options: Options): string | undefined {
  if (options.delay !== undefined && options.availableAt !== undefined) return 'give delay or availableAt, not both';
  if (options.key !== undefined && options.orderingKey !== undefined) {
    return 'give key or orderingKey, not both: merging a message into an earlier one would change the order';
  }
  return options.onConflict !== undefined && options.key === undefined ? 'onConflict needs a key' : undefined;
}

function encodeMetadata(subject: string, metadata: object): string {
  const bounds: JsonBounds = { subject, root: 'metadata', maxBytes: LIMITS.metadataBytes, limitName: 'its limit' };
  const { text, lossy } = toJson(metadata, bounds);
  if (lossy[0]) throw lossyRefusal(bounds, lossy[0]);
  return text;
}
