import type { Type } from '@nestjs/common';
import { ContextIdFactory, ModuleRef, type ContextId, type ModulesContainer } from '@nestjs/core';
import { ConfigurationError, isHandlerClass, requireHandlerMethods, type Message } from '../index';
import type { MessagingModuleWiring } from './options';

type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;
type Provider = NonNullable<ReturnType<NestModule['providers']['get']>>;

/** The token under which each registration keeps its {@link MessagingModuleWiring}. */
export const WIRING = Symbol('MessagingModuleWiring');

/**
 * Finds the handlers among an application's providers, and has Nest make their instances. Handlers are found by their
 * classes, which Nest knows before it makes any instance. That is why a handler can itself inject the `Messaging` that
 * runs it.
 */
export class HandlerProviders {
  private readonly candidates: Provider[];
  private readonly providers = new Map<new (...args: never[]) => object, Provider>();
  private readonly scopes = new WeakMap<Message, ContextId>();

  constructor(
    container: ModulesContainer,
    private readonly moduleRef: ModuleRef,
    wiring: MessagingModuleWiring,
  ) {
    this.candidates = searchedModules([...container.values()], wiring).flatMap(({ providers }) =>
      // An alias is left out, or its handler would run twice.
      [...providers.values()].filter(({ isAlias }) => !isAlias),
    );
    for (const provider of this.candidates) {
      // A `useValue` provider has no metatype, so the class of its value is used. A factory's product may not exist
      // yet, so it is not looked at. The token counts too, so that a factory or a test's override can stand in for the
      // class.
      const type = [provider.metatype ?? classOf(provider), provider.token].find(isHandlerClass);
      if (type && !this.providers.has(type)) this.providers.set(type, provider);
    }
  }

  get classes(): object[] {
    return [...this.providers.keys()];
  }

  async resolve<T extends object>(type: new (...args: never[]) => T, message: Message): Promise<T> {
    const provider = this.providers.get(type);
    if (!provider) return this.moduleRef.create(type as Type<T>, this.scopeOf(message));
    if (isSingleton(provider)) return provider.instance as T;
    // The provider is resolved in its own module, because another module may use the same token.
    const owner = provider.host!.getProviderByKey<ModuleRef>(ModuleRef).instance;
    return owner.resolve<unknown, T>(provider.token, this.scopeOf(message), { strict: true });
  }

  /**
   * Throws if a factory has made a handler under another token. Such a handler was not found, and would never run. Call
   * this once the instances exist.
   */
  requireNoneHidden(): void {
    const found = new Set([...this.providers.values()].map(classOf));
    for (const provider of this.candidates) {
      const type = classOf(provider);
      if (!isHandlerClass(type) || found.has(type) || this.providers.has(type)) continue;
      throw new ConfigurationError(
        `The factory of the provider ${String(provider.name)} makes the handler ${type.name}, which cannot be ` +
          `discovered that way. Use the class as its token: { provide: ${type.name}, useFactory }.`,
      );
    }
  }

  /**
   * Throws if a handler's instance lacks the method that would be called. A test's stand-in, which is no instance of
   * the class, may leave out what it never runs. Call this once the instances exist.
   */
  requireMethods(): void {
    for (const [type, provider] of this.providers) {
      if (isSingleton(provider) && provider.instance instanceof type) requireHandlerMethods(type, provider.instance);
    }
  }

  /** The injection scope that all handlers of one attempt share. Nest's `REQUEST` in it is the message. */
  private scopeOf(message: Message): ContextId {
    let scope = this.scopes.get(message);
    if (!scope) {
      scope = ContextIdFactory.create();
      this.scopes.set(message, scope);
      this.moduleRef.registerRequestByContextId(message, scope);
    }
    return scope;
  }
}

function isSingleton(provider: Provider): boolean {
  return provider.isDependencyTreeStatic() && !provider.isTransient;
}

function classOf({ instance }: Provider): unknown {
  // The constructor is read from the prototype, so that a provider which is a proxy is not asked for a property.
  return instance && typeof instance === 'object' ? Object.getPrototypeOf(instance)?.constructor : undefined;
}

/** The modules in which one registration of MessagingModule looks for handlers. */
function searchedModules(modules: NestModule[], { name, include }: MessagingModuleWiring): NestModule[] {
  const all = modules.flatMap(({ providers }) => (providers.get(WIRING)?.instance as MessagingModuleWiring) ?? []);
  if (all.filter((other) => other.name === name).length > 1) {
    throw new ConfigurationError(
      `MessagingModule is registered twice with ${name === undefined ? 'no name' : `the name '${name}'`}. ` +
        'It is global, so import it once, or give each registration a name of its own.',
    );
  }
  if (!include) {
    const taken = new Set(all.flatMap((other) => other.include ?? []));
    return modules.filter(({ metatype }) => !taken.has(metatype));
  }
  return include.flatMap((type, index) => {
    const matches = modules.filter(({ metatype }) => metatype === type);
    if (matches.length > 0) return matches;
    throw new ConfigurationError(`include[${index}] (${type?.name}) is not a module that this application imports.`);
  });
}
