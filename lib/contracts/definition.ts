import type { Duration } from './duration';
import type { RetryOptions, RetryPolicy } from './retry';
import type { ThrottleDefinition } from './throttles';

/** What a schema says of a value. If `issues` is set, the value is refused, even if `value` is set too. */
export interface SchemaResult<Output> {
  readonly value?: Output;
  readonly issues?:
    | readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[]
    | undefined;
}

/** Any [Standard Schema](https://standardschema.dev), such as one of zod, valibot or arktype. */
export interface PayloadSchema<Output = unknown, Input = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

/** The options of a message type, a job or a subscription, apart from its schema. */
export interface DefinitionOptions {
  /**
   * The stream that the messages go to, unless an enqueue names another. A stream is a named queue with consumers of
   * its own. Default: `'default'`.
   */
  stream?: string;
  /**
   * How often a message is tried, and how long it waits between attempts. The policy is stored with each message when
   * it is enqueued. Default: the worker's `retry`, or its `jobRetry` for a job.
   *
   * @example
   * ```ts
   * defineMessage('contact.sync', { retry: { maxAttempts: 8, baseDelay: '5s' } });
   * ```
   */
  retry?: RetryOptions;
  /**
   * The longest that one attempt may run. After that, `context.signal` is aborted and the attempt fails with a
   * `TimeoutError`. Default: the worker's `stuckAfter`.
   */
  timeout?: Duration;
  /** Among the messages that are due, a higher priority runs first. Default: 0. */
  priority?: number;
  /**
   * The stream to which a `MessageFailed` is written whenever a message ends Failed. Set it if the failure handler runs
   * in another host. By default one is written only if the failing worker has a handler for it.
   */
  failedStream?: string;
  /** Refuses to enqueue or schedule this type without a tenant. Default: false. */
  requireTenant?: boolean;
  /**
   * Makes a message that ends Failed hold up the later messages of its `orderingKey`, until an operator retries or
   * cancels it. Default: false.
   */
  blockKeyOnFailure?: boolean;
  /**
   * Limits the concurrency and the rate of this type across all hosts. The types that name one throttle share its
   * limits.
   *
   * @example
   * ```ts
   * const Partner = defineThrottle('partner-api', { rate: { max: 10, per: '1s' } });
   * const SendWebhook = defineMessage<{ url: string }>('webhook.send', { throttle: Partner });
   * ```
   */
  throttle?: ThrottleDefinition;
}

/** What message types and jobs have in common. */
export interface Definition<Output = unknown, Input = unknown> {
  readonly kind: 'message' | 'job';
  /** The name of the type, which is stored with each message. */
  readonly name: string;
  readonly stream: string;
  readonly schema?: PayloadSchema<Output, Input>;
  readonly retry?: Partial<RetryPolicy>;
  /** In milliseconds. */
  readonly timeout?: number;
  readonly priority: number;
  readonly failedStream?: string;
  readonly requireTenant: boolean;
  readonly blockKeyOnFailure: boolean;
  readonly throttle?: ThrottleDefinition;
  /**
   * The type of the `MessageFailed` that is written when a message of this type ends Failed. Give it a handler to act
   * on a final failure.
   *
   * @example
   * ```ts
   * handler(OrderPlaced.failed, ({ message, error }) => console.error(message.payload.orderId, error.message));
   * ```
   */
  readonly failed: FailureDefinition<Output>;
}

/** A message type, made by `defineMessage`. */
export interface MessageDefinition<Output = unknown, Input = Output> extends Definition<Output, Input> {
  readonly kind: 'message';
  /** Never set. A subscription does have an `event`, so the compiler refuses a subscription in `enqueue`. */
  readonly event?: undefined;
}

/** The options of an event, apart from its schema. They are also the defaults of the event's subscriptions. */
export type EventOptions = Pick<DefinitionOptions, 'stream' | 'priority' | 'requireTenant'>;

/** An event, made by `defineEvent`. It is published, and each of its subscriptions gets a message of its own. */
export interface EventDefinition<Output = unknown, Input = Output> extends Pick<
  Definition<Output, Input>,
  'name' | 'stream' | 'schema' | 'priority' | 'requireTenant'
> {
  readonly kind: 'event';
  /**
   * Declares a subscription, which gets a message of its own for each published event. The name says who subscribes, so
   * give each service a different one.
   *
   * @example
   * ```ts
   * const NotifyCustomer = OrderShipped.subscription('mail', { retry: { maxAttempts: 8 } });
   * const notifyCustomer = handler(NotifyCustomer, ({ payload }) => console.log(payload.orderId));
   * ```
   */
  subscription(name: string, options?: DefinitionOptions): SubscriptionDefinition<Output, Input>;
}

/**
 * The type of the messages that one subscriber gets for an event. Its name is `event/subscriber`. It can be handled,
 * but not enqueued.
 */
export interface SubscriptionDefinition<Output = unknown, Input = Output> extends Definition<Output, Input> {
  readonly kind: 'message';
  readonly event: EventDefinition<Output, Input>;
  readonly subscriber: string;
}

/**
 * A job, made by `defineJob`. The job's function returns a `Returned`, and the `result` schema parses that into a
 * `Result`.
 */
export interface JobDefinition<
  Output = unknown,
  Input = Output,
  Result = unknown,
  Returned = unknown,
> extends Definition<Output, Input> {
  readonly kind: 'job';
  /** The schema of what the job returns. Without this schema, the returned value is not stored. */
  readonly result?: PayloadSchema<Result, Returned>;
  readonly isWorkflow?: boolean;
  /** The most jobs of this type that each host runs at a time. */
  readonly maxConcurrency?: number;
  /** The job that is scheduled when this one succeeds. */
  readonly continueWith?: JobDefinition;
  /** Never present at run time. It lets the compiler check whether the job can be scheduled without parameters. */
  '~takes'?(params: Input): void;
}

/** A workflow, made by `defineWorkflow`. Start one with `schedule`, like any other job. */
export interface WorkflowDefinition<
  Output = unknown,
  Input = Output,
  Result = unknown,
  Returned = unknown,
> extends JobDefinition<Output, Input, Result, Returned> {
  readonly isWorkflow: true;
}

/** Something that a workflow can wait for, made by `defineSignal`. */
export interface SignalDefinition<Output = unknown, Input = Output> {
  readonly kind: 'signal';
  readonly name: string;
  readonly schema?: PayloadSchema<Output, Input>;
}

/** The `.failed` of a definition: the type of its `MessageFailed` messages. It can be handled, but not enqueued. */
export interface FailureDefinition<Output = unknown> {
  readonly kind: 'failure';
  readonly name: string;
  readonly stream: string;
  /** The definition whose failures these are. */
  readonly source: Definition<Output>;
}

/** The payload that a handler of the definition receives. */
export type PayloadOf<D> =
  D extends Definition<infer Output, unknown>
    ? Output
    : D extends EventDefinition<infer Output, unknown>
      ? Output
      : never;

/** The payload that `enqueue` takes for the definition, before defaults and transforms. */
export type InputOf<D> =
  D extends Definition<unknown, infer Input> ? Input : D extends EventDefinition<unknown, infer Input> ? Input : never;

/** What `resultOf` gives for the job. */
export type ResultOf<D> = D extends JobDefinition<unknown, unknown, infer Result> ? Result : never;
