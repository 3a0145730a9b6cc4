import type { Provider } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { defineMessage, handler, Messaging } from 'typeorm-outbox';
import { MessagingModule, type MessagingModuleOptions } from 'typeorm-outbox/nestjs';
import { useHarness } from '../support/harness';
import { bootstrap } from '../support/nest';

const harness = useHarness();
const Ping = defineMessage('ping');
const worker = { consumers: { default: {} }, handlers: [handler(Ping, () => {})] };

/** Stands in for a future NestJS, which orders the modules without regard to the distances that were set on them. */
const ignoringDistances: Provider = {
  provide: 'reordering',
  inject: [ModulesContainer],
  useFactory(container: ModulesContainer) {
    for (const module of container.values()) Object.defineProperty(module, 'distance', { get: () => 1, set() {} });
  },
};

function start(options: MessagingModuleOptions) {
  const { schema, dataSource } = harness;
  const imports = [MessagingModule.forRoot({ schema, dataSource, ...options })];
  return bootstrap(harness, { imports, providers: [ignoringDistances] });
}

describe('when NestJS does not let the consumers start last', () => {
  test('a worker fails its bootstrap, and says what to do', async () => {
    await expect(start(worker)).rejects.toThrow(/cannot start its consumers after.*autoStart: false/);
    expect(await harness.count('instance')).toBe(0);
  });

  test('a worker can still be started by hand', async () => {
    const messaging = (await start({ ...worker, autoStart: false })).get(Messaging);
    await messaging.start();
    await harness.reaches(await messaging.queue('autocommit').enqueue(Ping, undefined), 'Succeeded');
  });

  test('a process that only enqueues starts', async () => {
    await (await start({})).get(Messaging).queue('autocommit').enqueue(Ping, undefined);
    expect(await harness.count('pending')).toBe(1);
  });
});
