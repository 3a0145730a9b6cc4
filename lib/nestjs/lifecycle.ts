import { Logger, type OnApplicationBootstrap } from '@nestjs/common';
import type { DataSource } from 'typeorm';
import { ConfigurationError, createMessaging, type Messaging } from '../index';
import type { HandlerProviders } from './handler-providers';
import type { MessagingModuleOptions } from './options';

/** Makes the `Messaging` of one registration. The modules in hook-order.ts start and stop it with the application. */
export class MessagingLifecycle implements OnApplicationBootstrap {
  readonly messaging: Messaging;
  isBootstrapped = false;
  private readonly logger = new Logger('Messaging');

  constructor(
    private readonly options: MessagingModuleOptions & { dataSource: DataSource },
    private readonly providers: HandlerProviders,
  ) {
    const { migrate, autoStart, handlers = [], logger = this.logger, ...rest } = options;
    for (const [option, value] of Object.entries({ migrate, autoStart })) {
      if (value === undefined || typeof value === 'boolean') continue;
      throw new ConfigurationError(`The option ${option} of MessagingModule must be a boolean, not a ${typeof value}.`);
    }
    this.messaging = createMessaging({
      ...rest,
      logger,
      handlers: [handlers, providers.classes].flat(),
      resolve: (type, message) => providers.resolve(type, message),
    });
  }

  /** Whether {@link start} begins to run handlers, and so has to wait for the other modules. */
  get startsConsumers(): boolean {
    return this.options.autoStart !== false && this.streams.length > 0;
  }

  onApplicationBootstrap(): void {
    this.providers.requireNoneHidden();
    this.providers.requireMethods();
    this.isBootstrapped = true;
  }

  async start(): Promise<void> {
    const { autoStart = true, dataSource, schema } = this.options;
    if (!autoStart) return;
    const { streams } = this;
    // A web process has the worker's providers but no consumers, so its own start() would warn about each handler. A
    // second Messaging with no handlers is started instead, which only checks the schema's version.
    await (streams.length > 0 ? this.messaging : createMessaging({ dataSource, schema })).start();
    this.logger.log(
      streams.length > 0 ? `Consuming: ${streams.join(', ')}` : "No 'consumers' are set: this process only enqueues",
    );
  }

  /** The streams that this process consumes. */
  private get streams(): string[] {
    const { consumers = {} } = this.options;
    return Object.keys(consumers).filter((stream) => consumers[stream] !== undefined);
  }
}
