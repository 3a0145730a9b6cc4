import { createHash } from 'node:crypto';
import type { Definition, EventDefinition, FailureDefinition, JobDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import type { HandlerContext, Resolver } from '../contracts/handler';
import type { Message } from '../contracts/message';
import { isSubscription } from '../enqueue/define-message';
import { declarationsOf, methodOf, type Batching, type Declaration } from './declarations';
import { missingMethod, surelyLacks } from './missing-method';

/** Tells a handler from those of other workers, so that a warning can say when workers handle a type differently. */
export interface HandlerFingerprint {
  /**
   * The name of the class or function. Empty if there is none, or it is so short that a minifier may have chosen it.
   */
  readonly name: string;
  /** A hash of the handler's source text. */
  readonly digest: string;
}

/** One handler of a type. */
export interface Handler {
  readonly fingerprint: HandlerFingerprint;
  readonly transactional: boolean;
  call(input: unknown, context: HandlerContext, message: Message): unknown;
}

/** All that this host does with one stored type. */
export interface Route {
  readonly definition: Definition | FailureDefinition;
  /** They run in this order, within one attempt. */
  readonly handlers: Handler[];
  /** The recurring schedules that a job declares. */
  readonly recurring: object[];
  /** Whether any of the handlers is transactional. */
  transactional: boolean;
  /** Set if the route's only handler takes many messages at a time. */
  readonly batch?: Batching;
}

type Method = (input: unknown, context: HandlerContext) => unknown;
type HandlerClass = new () => object;

/** The routes of a host, by stored name. Class names play no part, since a bundler may change them. */
export class Registry {
  readonly routes = new Map<string, Route>();
  /** What each name stands for, the events of subscriptions included. */
  readonly definitions = new Map<string, Definition | EventDefinition>();

  constructor(
    handlers: readonly object[],
    private readonly resolve: Resolver | undefined,
  ) {
    for (const source of handlers) {
      const own = declarationsOf(source);
      for (const declaration of own.length > 0 ? own : declarationsOf(source.constructor)) {
        this.add(declaration, { ...this.toHandler(source, declaration), fingerprint: fingerprintOf(source) });
      }
    }
  }

  private add({ definition, recurring, batch }: Declaration, handler: Handler): void {
    this.requireOneDefinition(definition.kind === 'failure' ? definition.source : definition);
    const route = this.routes.get(definition.name) ?? {
      definition,
      handlers: [],
      recurring: [],
      transactional: false,
      batch,
    };
    if (definition.kind === 'job' && route.handlers.length > 0) {
      throw new ConfigurationError(`The job '${definition.name}' has two implementations. A job has one.`);
    }
    if ((batch ?? route.batch) && route.handlers.length > 0) {
      throw new ConfigurationError(
        `'${definition.name}' has a batch handler and another handler. To handle it twice, make it an event with two subscriptions.`,
      );
    }
    route.handlers.push(handler);
    route.recurring.push(...recurring);
    route.transactional ||= handler.transactional;
    this.routes.set(definition.name, route);
  }

  private requireOneDefinition(definition: Definition | EventDefinition): void {
    if (isSubscription(definition)) this.requireOneDefinition(definition.event);
    const known = this.definitions.get(definition.name) ?? definition;
    // An event has no settings that a worker applies, so each subscriber may bring its own copy.
    if (known !== definition && !(known.kind === 'event' && definition.kind === 'event')) {
      throw new ConfigurationError(
        `Two definitions share the stored name '${definition.name}'. Rename one, or define it once and import it.`,
      );
    }
    this.definitions.set(definition.name, definition);
  }

  /** The source is a decorated class, an instance of such a class, or what `handler()` and the like returned. */
  private toHandler(source: object, { definition, transactional }: Declaration): Omit<Handler, 'fingerprint'> {
    const name = methodOf(definition);
    const missing = (): Error => missingMethod(definition);
    const callOn = (instance: object, input: unknown, context: HandlerContext): unknown => {
      const method: unknown = (instance as Record<string, unknown> | undefined)?.[name];
      if (typeof method === 'function') return (method as Method).call(instance, input, context);
      throw missing();
    };
    if (typeof source === 'function') {
      const type = source as HandlerClass;
      // What `resolve` gives need not be an instance of the class.
      if (!this.resolve && surelyLacks(type, name)) throw missing();
      return {
        transactional,
        call: async (input, context, message) =>
          callOn(this.resolve ? await this.resolve(type, message) : new type(), input, context),
      };
    }
    if (declarationsOf(source).length === 0) {
      if (!(name in source) && typeof Reflect.get(source, name) !== 'function') throw missing();
      return { transactional, call: (input, context) => callOn(source, input, context) };
    }
    const { run } = source as { run: Method };
    return { transactional, call: (input, context) => run(input, context) };
  }
}

function fingerprintOf(source: object): HandlerFingerprint {
  const isRegistration = typeof source !== 'function' && declarationsOf(source).length > 0;
  const code: unknown =
    typeof source === 'function' ? source : Reflect.get(source, isRegistration ? 'run' : 'constructor');
  const { name } = code as { name?: unknown };
  const digest = createHash('sha256').update(String(code)).digest('hex').slice(0, 8);
  return { name: typeof name === 'string' && name.length > 2 ? name : '', digest };
}

/** The definition of a route's own messages. A route of failures has none. */
export function ownDefinition({ definition }: Route): (Definition & Partial<Omit<JobDefinition, 'kind'>>) | undefined {
  return definition.kind === 'failure' ? undefined : definition;
}
