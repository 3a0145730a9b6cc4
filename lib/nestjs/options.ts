import type { Type } from '@nestjs/common';
import type { DataSource } from 'typeorm';
import type { MessagingOptions } from '../index';

/** The options of `createMessaging`, less those that Nest supplies. `handlers` adds to the providers that are found. */
export interface MessagingModuleOptions extends Omit<MessagingOptions, 'dataSource' | 'resolve'> {
  /** For a DataSource that `@nestjs/typeorm` does not manage. The application initialises and destroys it. */
  dataSource?: DataSource;
  /** Create or upgrade the tables before any provider is given the `Messaging`. Default: false. */
  migrate?: boolean;
  /** Start the consumers at bootstrap. Tests turn it off, and drain instead. Default: true. */
  autoStart?: boolean;
}

/** What must be known before any provider exists. With `forRootAsync` these stand beside `useFactory`, not in it. */
export interface MessagingModuleWiring {
  /** The `name` that was given to `TypeOrmModule.forRoot`. Default: the DataSource that has none. */
  dataSourceName?: string;
  /** Tells several registrations apart, for `@InjectMessaging(name)`. */
  name?: string;
  /** The modules whose providers are searched for handlers. Default: all that no other registration includes. */
  include?: readonly Type[];
}

/** A class for the `useClass` or `useExisting` of `forRootAsync`. */
export interface MessagingOptionsFactory {
  createMessagingOptions(): MessagingModuleOptions | Promise<MessagingModuleOptions>;
}
