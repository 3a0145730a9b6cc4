import { z } from 'zod';
import { timerDuration, type Duration } from './duration';
import { DEFAULT_STREAM, name, priority, streamName } from './fields';
import { LIMITS } from './limits';
import { optionsObject, parseOrThrow } from './parse';
import { retryOptions, type RetryOptions, type RetryPolicy } from './retry';
import { quote } from './text';

/** The verdict of a schema on a value. */
export interface SchemaResult<Output> {
  readonly value?: Output;
  readonly issues?: readonly {
    readonly message: string;
    readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
  }[];
}

/** A zod schema, seen through the Standard Schema interface that zod implements. */
export interface PayloadSchema<Output = unknown, Input = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output };
  };
}

/** What can be said of a message type or a job, apart from its schema. */
export interface DefinitionOptions {
  /** The stream that it goes to unless the enqueue names another. Default: `'default'`. */
  stream?: string;
  retry?: RetryOptions;
  /** The longest that one attempt may run. Default: the worker's `stuckAfter`. */
  timeout?: Duration;
  /** Among messages that are due, higher runs first. Default: 0. */
  priority?: number;
  /** Always write `MessageFailed`, to this stream, for a failure handler that lives in another host. */
  failedStream?: string;
  /** Refuse an enqueue or a schedule that has no tenant. */
  requireTenant?: boolean;
  /** When it ends Failed, hold up its `orderingKey` until an operator retries or cancels it. */
  blockKeyOnFailure?: boolean;
}

/** What message types and jobs have in common. */
export interface Definition<Output = unknown, Input = unknown> {
  readonly kind: 'message' | 'job';
  /** The name that is stored with each row. */
  readonly name: string;
  readonly stream: string;
  readonly schema?: PayloadSchema<Output, Input>;
  readonly retry?: Partial<RetryPolicy>;
  readonly timeout?: number;
  readonly priority: number;
  readonly failedStream?: string;
  readonly requireTenant: boolean;
  readonly blockKeyOnFailure: boolean;
  /** The type of the `MessageFailed` that is written when one of these ends Failed. */
  readonly failed: FailureDefinition<Output>;
}

/** A message type, made by {@link defineMessage}. */
export interface MessageDefinition<Output = unknown, Input = Output> extends Definition<Output, Input> {
  readonly kind: 'message';
}

/** A job, made by `defineJob`. */
export interface JobDefinition<Output = unknown, Input = Output> extends Definition<Output, Input> {
  readonly kind: 'job';
  readonly maxConcurrency?: number;
  readonly continueWith?: JobDefinition;
  /** Never present. It lets the compiler ask whether the job can do without parameters. */
  '~takes'?(params: Input): void;
}

/** The `.failed` of a definition. It can be handled, but not enqueued. */
export interface FailureDefinition<Output = unknown> {
  readonly kind: 'failure';
  readonly name: string;
  readonly stream: string;
  /** The definition whose failures these are. */
  readonly source: Definition<Output>;
}

/** The payload that a handler of the definition receives. */
export type PayloadOf<D> = D extends Definition<infer Output, unknown> ? Output : never;

/** The payload that `enqueue` takes for the definition, before defaults and transforms. */
export type InputOf<D> = D extends Definition<unknown, infer Input> ? Input : never;

const FAILURE_SUFFIX = ':failed';

const typeName = name(LIMITS.typeName).refine(
  (value) => !value.endsWith(FAILURE_SUFFIX),
  `must not end in '${FAILURE_SUFFIX}', which marks a MessageFailed`,
);

export const definitionShape = {
  schema: z.custom<PayloadSchema>((value) => '~standard' in Object(value), 'must be a zod schema').optional(),
  stream: streamName.default(DEFAULT_STREAM),
  retry: retryOptions.optional(),
  timeout: timerDuration(1).optional(),
  priority: priority.default(0),
  failedStream: streamName.optional(),
  requireTenant: z.boolean().default(false),
  blockKeyOnFailure: z.boolean().default(false),
};

const messageOptions = optionsObject(definitionShape);

/** Checks a definition's name and options, and freezes them together with its `.failed`. */
export function createDefinition<D extends Definition>(
  kind: D['kind'],
  storedName: string,
  schema: z.ZodType<z.output<typeof messageOptions>>,
  options: unknown,
): D {
  parseOrThrow(typeName, storedName, `The name of a ${kind}`);
  const settings = parseOrThrow(schema, options, `Bad definition of ${quote(storedName)}`);
  const definition = { ...settings, kind, name: storedName } as D;
  const failed: FailureDefinition = Object.freeze({
    kind: 'failure',
    name: storedName + FAILURE_SUFFIX,
    stream: settings.failedStream ?? settings.stream,
    source: definition,
  });
  // Not enumerable: it points back at the definition, and the cycle would trip JSON.stringify.
  return Object.freeze(Object.defineProperty(definition, 'failed', { value: failed }));
}

/** Declares a message type whose payload a schema checks. Web hosts and workers share the result. */
export function defineMessage<Output, Input>(
  name: string,
  options: DefinitionOptions & { schema: PayloadSchema<Output, Input> },
): MessageDefinition<Output, Input>;
/** Declares a message type whose payload is the JSON type `T`. */
export function defineMessage<T = unknown>(name: string, options?: DefinitionOptions): MessageDefinition<T>;
export function defineMessage(storedName: string, options: DefinitionOptions = {}): MessageDefinition {
  return createDefinition<MessageDefinition>('message', storedName, messageOptions, options);
}

/** Whether a value is a definition of one of these kinds. */
export function hasKind(value: unknown, ...kinds: ('message' | 'job' | 'failure')[]): boolean {
  const candidate = value as Partial<Definition> | null | undefined;
  return typeof candidate?.name === 'string' && candidate.kind !== undefined && kinds.includes(candidate.kind);
}
