import type { Definition, FailureDefinition, JobDefinition } from '../core/definition';
import { ConfigurationError } from '../core/errors';
import type { HandlerContext, Resolver } from '../core/handler-contract';
import type { Message } from '../core/message';
import { declarationsOf, type Declaration } from './declarations';

/** One handler of a type. */
export interface Step {
  readonly transactional: boolean;
  call(input: unknown, context: HandlerContext, message: Message): unknown;
}

/** All that this host does with one stored type. */
export interface Route {
  readonly definition: Definition | FailureDefinition;
  readonly steps: Step[];
  readonly recurring: object[];
  /** Whether any step is. */
  transactional: boolean;
}

type Method = (input: unknown, context: HandlerContext) => unknown;
type HandlerClass = new () => object;

/** The routes of a host, by stored name. Class names play no part, since a bundler may change them. */
export class Registry {
  readonly routes = new Map<string, Route>();
  private readonly definitions = new Map<string, Definition>();

  constructor(
    handlers: readonly object[],
    private readonly resolve: Resolver | undefined,
  ) {
    for (const source of handlers) {
      const own = declarationsOf(source);
      for (const declaration of own.length > 0 ? own : declarationsOf(source.constructor)) {
        this.add(declaration, this.toStep(source, declaration));
      }
    }
  }

  private add({ definition, recurring }: Declaration, step: Step): void {
    this.requireOneDefinition(definition.kind === 'failure' ? definition.source : definition);
    const route = this.routes.get(definition.name) ?? { definition, steps: [], recurring: [], transactional: false };
    if (definition.kind === 'job' && route.steps.length > 0) {
      throw new ConfigurationError(`The job '${definition.name}' has two implementations. A job has one.`);
    }
    route.steps.push(step);
    route.recurring.push(...recurring);
    route.transactional ||= step.transactional;
    this.routes.set(definition.name, route);
  }

  private requireOneDefinition(definition: Definition): void {
    if ((this.definitions.get(definition.name) ?? definition) !== definition) {
      throw new ConfigurationError(
        `Two definitions share the stored name '${definition.name}'. Rename one, or define it once and import it.`,
      );
    }
    this.definitions.set(definition.name, definition);
  }

  private toStep(source: object, { definition, transactional }: Declaration): Step {
    const name = definition.kind === 'job' ? 'execute' : 'handle';
    const callOn = (instance: object, input: unknown, context: HandlerContext): unknown => {
      const method: unknown = (instance as Record<string, unknown> | undefined)?.[name];
      if (typeof method === 'function') return (method as Method).call(instance, input, context);
      throw new ConfigurationError(`The handler of '${definition.name}' has no method ${name}().`);
    };
    if (typeof source === 'function') {
      const type = source as HandlerClass;
      return {
        transactional,
        call: async (input, context, message) =>
          callOn(this.resolve ? await this.resolve(type, message) : new type(), input, context),
      };
    }
    if (declarationsOf(source).length === 0) {
      return { transactional, call: (input, context) => callOn(source, input, context) };
    }
    const { run } = source as { run: Method };
    return { transactional, call: (input, context) => run(input, context) };
  }
}

/** The definition of a route's own messages. A route of failures has none. */
export function ownDefinition({ definition }: Route): (Definition & Partial<Omit<JobDefinition, 'kind'>>) | undefined {
  return definition.kind === 'failure' ? undefined : definition;
}
