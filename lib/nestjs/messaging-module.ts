import {
  ConfigurableModuleBuilder,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  type Provider,
} from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import { getDataSourceToken } from '@nestjs/typeorm';
import type { DataSource } from 'typeorm';
import { ConfigurationError, type Messaging } from '../index';
import { HandlerProviders, WIRING } from './handler-providers';
import { MessagingHealthIndicator } from './health-indicator';
import { MessagingFirstModule, MessagingLastModule } from './hook-order';
import { MessagingLifecycle } from './lifecycle';
import type { MessagingModuleOptions, MessagingModuleWiring } from './options';
import { getMessagingToken } from './tokens';

// Without `alwaysTransient`, Nest 10 takes two registrations that look alike for one, and drops the second's options.
const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<MessagingModuleOptions>({
  alwaysTransient: true,
})
  .setFactoryMethodName('createMessagingOptions')
  .build();

/** Provides `Messaging` to every module, and runs the providers that are handlers or jobs. */
// MessagingLastModule is listed first on purpose. A Nest that ignored `distance` and went by this list would then fail
// the check in hook-order.ts, rather than pass it by luck.
@Module({ imports: [MessagingLastModule, MessagingFirstModule] })
export class MessagingModule {
  /**
   * Registers the module with options that are known at once. Import it once, in the root module, beside
   * `TypeOrmModule.forRoot()`.
   *
   * @example
   * ```ts
   * const imports = [MessagingModule.forRoot({ consumers: { default: {} }, migrate: true })];
   * ```
   */
  static forRoot(options: MessagingModuleOptions & MessagingModuleWiring = {}): DynamicModule {
    const { dataSourceName, name, include, ...rest } = options;
    return MessagingModule.forRootAsync({ dataSourceName, name, include, useFactory: () => rest });
  }

  /**
   * Registers the module with options from `useFactory`, `useClass` or `useExisting`.
   *
   * @example
   * ```ts
   * declare class Settings { isWorker: boolean }
   * MessagingModule.forRootAsync({
   *   inject: [Settings],
   *   useFactory: ({ isWorker }: Settings) => ({ consumers: { default: isWorker ? {} : undefined } }),
   * });
   * ```
   */
  static forRootAsync(
    options: ConfigurableModuleAsyncOptions<MessagingModuleOptions, 'createMessagingOptions'> & MessagingModuleWiring,
  ): DynamicModule {
    const { dataSourceName, name, include, ...source } = options;
    if (!source.useFactory && !source.useClass && !source.useExisting) {
      throw new ConfigurationError('MessagingModule.forRootAsync needs useFactory, useClass or useExisting.');
    }
    const wiring = { dataSourceName, name, include };
    const { imports, providers = [] } = ConfigurableModuleClass.registerAsync(source);
    const token = getMessagingToken(name);
    const exported: Provider[] = [
      { provide: token, inject: [MessagingLifecycle], useFactory: ({ messaging }: MessagingLifecycle) => messaging },
    ];
    if (name === undefined) {
      const useFactory = (messaging: Messaging): MessagingHealthIndicator => new MessagingHealthIndicator(messaging);
      exported.push({ provide: MessagingHealthIndicator, inject: [token], useFactory });
    }
    return {
      module: MessagingModule,
      global: true,
      imports,
      providers: [...providers, { provide: WIRING, useValue: wiring }, lifecycleProvider(wiring), ...exported],
      exports: exported,
    };
  }
}

function lifecycleProvider(wiring: MessagingModuleWiring): Provider {
  const dataSourceToken = getDataSourceToken(wiring.dataSourceName);
  return {
    provide: MessagingLifecycle,
    inject: [MODULE_OPTIONS_TOKEN, ModulesContainer, ModuleRef, { token: dataSourceToken, optional: true }],
    async useFactory(
      options: MessagingModuleOptions | undefined,
      container: ModulesContainer,
      moduleRef: ModuleRef,
      managed: DataSource | undefined,
    ): Promise<MessagingLifecycle> {
      const dataSource = chooseDataSource(options?.dataSource ?? managed, wiring);
      const providers = new HandlerProviders(container, moduleRef, wiring);
      const lifecycle = new MessagingLifecycle({ ...options, dataSource }, providers);
      if (options?.migrate) await lifecycle.messaging.migrate();
      return lifecycle;
    },
  };
}

function chooseDataSource(found: DataSource | undefined, { dataSourceName }: MessagingModuleWiring): DataSource {
  if (typeof found === 'string') {
    throw new ConfigurationError(`To use a DataSource by its name, give MessagingModule dataSourceName: '${found}'.`);
  }
  if (found) return found;
  throw new ConfigurationError(
    dataSourceName === undefined
      ? 'MessagingModule found no DataSource. Import TypeOrmModule.forRoot(), and if that has a name, give it as ' +
          'dataSourceName (with forRootAsync, beside useFactory).'
      : `MessagingModule found no DataSource named '${dataSourceName}'. Give TypeOrmModule.forRoot() that name.`,
  );
}
