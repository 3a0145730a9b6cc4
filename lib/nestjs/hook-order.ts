// Consumers must start after the services that their handlers use, and stop before them. Nest has no hook for "after
// every module" or "before every module", so two modules of ours take the two ends of its order.
//
// Nest starts modules by their `distance` from the root, the farthest first. Nest 12.8 puts global modules, and all
// that they inject, ahead of that order. So the two modules here are not global and export nothing, which leaves their
// distance to decide. Newer versions of Nest destroy modules in the reverse order and older ones in the same order, so
// both ends stop the consumers, and whichever comes second finds nothing to do.
//
// `distance` is not a documented member, and a later Nest may ignore it. So the module that should start last checks
// that it does come after the modules that it can see, and a worker refuses to start if it does not.
import { Inject, Module, type OnApplicationBootstrap, type OnModuleDestroy, type Type } from '@nestjs/common';
import { ModuleRef, ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../index';
import { MessagingLifecycle } from './lifecycle';

/** The first module to start. It stops the consumers on the versions of Nest that destroy modules in starting order. */
@Module({})
export class MessagingFirstModule implements OnApplicationBootstrap, OnModuleDestroy {
  isBootstrapped = false;

  constructor(
    @Inject(ModulesContainer) container: ModulesContainer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {
    setDistance(container, MessagingFirstModule, Infinity);
  }

  onApplicationBootstrap(): void {
    this.isBootstrapped = true;
  }

  onModuleDestroy(): Promise<void> {
    return stopAll(this.moduleRef);
  }
}

/**
 * The last module to start. It starts the consumers of every registration, and stops them on the versions of Nest that
 * destroy modules in reverse order.
 */
@Module({})
export class MessagingLastModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(ModulesContainer) container: ModulesContainer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
  ) {
    setDistance(container, MessagingLastModule, -1);
  }

  async onApplicationBootstrap(): Promise<void> {
    const lifecycles = lifecyclesOf(this.moduleRef);
    const earlier = [this.moduleRef.get(MessagingFirstModule, { strict: false }), ...lifecycles];
    const isLast = earlier.every(({ isBootstrapped }) => isBootstrapped);
    if (!isLast && lifecycles.some(({ startsConsumers }) => startsConsumers)) {
      throw new ConfigurationError(
        'MessagingModule cannot start its consumers after the other modules, because this version of NestJS orders ' +
          'them in a way that it does not know. Upgrade typeorm-outbox. Until then, set autoStart: false, call ' +
          'messaging.start() after app.init(), and call messaging.stop() before app.close().',
      );
    }
    for (const lifecycle of lifecycles) await lifecycle.start();
  }

  onModuleDestroy(): Promise<void> {
    return stopAll(this.moduleRef);
  }
}

function setDistance(container: ModulesContainer, type: Type, distance: number): void {
  for (const module of container.values()) {
    // If a later Nest makes `distance` read-only, this does nothing, and the check at bootstrap explains the problem.
    if (module.metatype === type) Reflect.set(module, 'distance', distance);
  }
}

function lifecyclesOf(moduleRef: ModuleRef): MessagingLifecycle[] {
  return moduleRef.get(MessagingLifecycle, { strict: false, each: true });
}

/**
 * Runs in the first phase of Nest's shutdown, so the DataSource is still open: `@nestjs/typeorm` closes it in the last.
 */
async function stopAll(moduleRef: ModuleRef): Promise<void> {
  await Promise.all(lifecyclesOf(moduleRef).map(({ messaging }) => messaging.stop()));
}
