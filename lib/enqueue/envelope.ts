import { v7 as uuidv7 } from 'uuid';
import { z } from 'zod';
import type { Definition, EventDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import type { NewMessage } from '../storage/records';
import { deletionAge, duration } from '../support/duration';
import { identifier, instant, key, priority, streamName } from '../support/fields';
import { toJson, type JsonBounds } from '../support/json';
import { optionsObject, parseOrThrow } from '../support/parse';
import { encodePayload, lossyRefusal, type Eventually } from '../support/payload';
import { currentScope, type Scope } from '../support/scope';
import { requireStream, type Settings } from '../support/settings';
import { kindInWords, quote } from '../support/text';
import { kindOf } from './define-message';
import { groupIdOf } from './groups';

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
  group: identifier.optional(),
  idempotencyKey: key.optional(),
  idempotencyWindow: deletionAge().pipe(z.number().min(1, 'must be longer than 0')).optional(),
});

const DEFAULT_IDEMPOTENCY_WINDOW_MS = 7 * 86_400_000;

type Options = z.output<typeof enqueueOptions>;

/** The limits of an enqueue that need no database. */
export type EnvelopeRules = Pick<Settings, 'streams' | 'maxPayloadBytes'>;

/** A message that is due now and has nothing but its type and payload. Callers add to a copy of it. */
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

/** For each kind of definition: its name in an error, the function that makes it, and how it is used. */
const USES = {
  message: ['a message', 'defineMessage', 'Enqueue a message with messaging.queue(tx).enqueue().'],
  job: ['a job', 'defineJob', 'Schedule a job with messaging.jobs(tx).schedule().'],
  signal: ['a signal', 'defineSignal', 'Send a signal with messaging.jobs(tx).signal().'],
  event: ['an event', 'defineEvent', 'Publish an event with messaging.queue(tx).publish().'],
} as const;

/** Refuses anything but a definition of this kind, and says what to do with what was given. */
export function requireKind(value: unknown, kind: keyof typeof USES, method: string): void {
  const found = kindOf(value);
  if (found === kind) return;
  const [noun, maker] = USES[kind];
  const hint =
    found === 'subscription'
      ? 'A subscription can only be handled. Publish its event with messaging.queue(tx).publish().'
      : (USES[found as keyof typeof USES]?.[2] ??
        `Pass what ${maker}() returned${value === undefined ? ', and look for a circular import' : ''}.`);
  const given = found ? quote((value as Definition).name) : kindInWords(value);
  throw new ValidationError(`${method} takes ${noun} definition, not ${given}. ${hint}`);
}

/** Checks payloads and options of one definition, and turns them into rows. It does no I/O. */
export class Envelopes {
  private readonly scope: Scope;
  private readonly retry: string | null;

  /**
   * `inherited` is the scope of the run whose context gave the queue. It applies if there is no current async scope.
   */
  constructor(
    private readonly definition: Definition | EventDefinition,
    private readonly rules: EnvelopeRules,
    inherited: Scope = {},
  ) {
    this.scope = currentScope() ?? inherited;
    this.retry = definition.kind === 'event' ? null : retryText(definition);
  }

  /**
   * Makes the row of one message. `subject` begins the text of an error, and `schema` checks the options in `given`.
   * The result is a promise only if the payload's own schema is asynchronous.
   */
  build(subject: string, payload: unknown, given: unknown, schema: z.ZodType = enqueueOptions): Eventually<NewMessage> {
    const { definition, scope } = this;
    const options = given === undefined ? {} : (parseOrThrow(schema, given, subject, ValidationError) as Options);
    const conflict = findConflict(options, definition.kind === 'event');
    if (conflict) throw new ValidationError(`${subject}: ${conflict}`);
    const stream = options.stream ?? definition.stream;
    // A stream must be declared only if a message may wait in it. The dispatcher, which has `envelopeOptions`, stores
    // nothing, and an event's deliveries wait in the streams of its subscriptions.
    const mayWait = schema !== envelopeOptions && (definition.kind !== 'event' || stream !== definition.stream);
    if (mayWait) requireStream(this.rules.streams, stream, subject, ValidationError);
    const tenantId = options.tenantId ?? scope.tenantId ?? null;
    this.requireTenant(subject, tenantId);
    const { entityId = scope.inherited?.entityId, userId = scope.inherited?.userId } = options;
    const fields = withInherited(options.metadata, scope.inherited?.metadata);
    const metadata = fields ? encodeMetadata(subject, fields) : null;
    const id = uuidv7();
    const isDueAndNew = (options.delay || options.availableAt || options.key) === undefined;
    // A throttled message that is due at once goes straight into its group. Workers add the others when they are due.
    const hasGroupId = definition.kind !== 'event' && definition.throttle !== undefined && isDueAndNew;
    const finish = (text: string | null): NewMessage => ({
      id,
      type: definition.name,
      stream,
      priority: options.priority ?? definition.priority,
      retry: this.retry,
      payload: text,
      metadata,
      extras: options.group === undefined ? null : JSON.stringify({ group: options.group }),
      groupId: hasGroupId ? groupIdOf(options.group ?? tenantId) : undefined,
      entityId: entityId ?? null,
      userId: userId ?? null,
      tenantId,
      correlationId: options.correlationId ?? scope.correlationId ?? null,
      delay: options.delay ?? 0,
      availableAt: options.availableAt ?? null,
      key: options.key ?? null,
      replace: options.onConflict === 'replace',
      orderingKey: options.orderingKey ?? null,
      idempotency:
        options.idempotencyKey === undefined
          ? undefined
          : { key: options.idempotencyKey, window: options.idempotencyWindow ?? DEFAULT_IDEMPOTENCY_WINDOW_MS },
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

function findConflict(options: Options, isEvent: boolean): string | undefined {
  if (isEvent && (options.key ?? options.onConflict) !== undefined) {
    return 'an event takes no key or onConflict, since every subscriber gets each one. To drop repeats, give idempotencyKey';
  }
  if (options.key !== undefined && options.idempotencyKey !== undefined) return 'give key or idempotencyKey, not both';
  if (options.idempotencyWindow !== undefined && options.idempotencyKey === undefined) {
    return 'idempotencyWindow needs an idempotencyKey';
  }
  if (options.delay !== undefined && options.availableAt !== undefined) return 'give delay or availableAt, not both';
  if (options.key !== undefined && options.orderingKey !== undefined) {
    return 'give key or orderingKey, not both: merging a message into an earlier one would change the order';
  }
  return options.onConflict !== undefined && options.key === undefined ? 'onConflict needs a key' : undefined;
}

function withInherited(own: object | undefined, inherited: object | undefined): object | undefined {
  return inherited && Object.keys(inherited).length > 0 ? { ...inherited, ...own } : own;
}

function encodeMetadata(subject: string, metadata: object): string {
  const bounds: JsonBounds = { subject, root: 'metadata', maxBytes: LIMITS.metadataBytes, limitName: 'its limit' };
  const { text, lossy } = toJson(metadata, bounds);
  if (lossy[0]) throw lossyRefusal(bounds, lossy[0]);
  return text;
}
