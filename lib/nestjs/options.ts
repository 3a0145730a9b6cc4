import type { Type } from '@nestjs/common';
import type { DataSource } from 'typeorm';
import type { MessagingOptions } from '../index';

/**
 * The options of `createMessaging`, without those that Nest supplies. Handlers are found among the providers, and
 * `handlers` adds to those.
 */
export interface MessagingModuleOptions extends Omit<MessagingOptions, 'dataSource' | 'resolve'> {
  /** For a DataSource that `@nestjs/typeorm` does not manage. The application initialises and destroys it. */
  dataSource?: DataSource;
  /** Creates or upgrades the tables before any provider is given the `Messaging`. Default: false. */
  migrate?: boolean;
  /**
   * Starts the consumers when the application boots. A test can turn this off, and call `drain` instead. Default: true.
   */
  autoStart?: boolean;
}

/**
 * The options that must be known before any provider exists. With `forRootAsync`, give them beside `useFactory`, and
 * not in its result.
 */
export interface MessagingModuleWiring {
  /** The `name` that was given to `TypeOrmModule.forRoot`. Default: the DataSource that has none. */
  dataSourceName?: string;
  /** Names this registration, if the module is registered more than once. Inject it with `@InjectMessaging(name)`. */
  name?: string;
  /** The modules whose providers are searched for handlers. Default: all that no other registration includes. */
  include?: readonly Type[];
}

/** A class for the `useClass` or `useExisting` of `forRootAsync`. */
export interface MessagingOptionsFactory {
  createMessagingOptions(): MessagingModuleOptions | Promise<MessagingModuleOptions>;
}
