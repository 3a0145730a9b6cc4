import { Global, Injectable, Module } from '@nestjs/common';
import { getDataSourceToken } from '@nestjs/typeorm';
import { DataSource } from 'typeorm';
import { bindOptions, defineMessage, MessageHandler, Messaging, type HandlerContext } from 'typeorm-outbox';
import { getMessagingToken, InjectMessaging, MessagingHealthIndicator, MessagingModule } from 'typeorm-outbox/nestjs';
import { gate, uniqueName, until, useHarness } from '../support/harness';
import { bootstrap, moduleOf, typeOrm } from '../support/nest';

const harness = useHarness();
const { schema } = harness;
const worker = { schema, consumers: { default: {} }, pollInterval: 50 };
const Ping = defineMessage<number>('ping');
const enqueue = (messaging: Messaging) => messaging.queue('autocommit').enqueue(Ping, 1);

@MessageHandler(Ping)
class PingHandler {
  handle() {}
}
const providers = [PingHandler];

describe('registration', () => {
  @Injectable()
  class Options {
    createMessagingOptions = async () => worker;
  }
  const imports = [moduleOf({ providers: [Options], exports: [Options] })];

  test.each([
    ['useFactory', { imports, inject: [Options], useFactory: (options: Options) => options.createMessagingOptions() }],
    ['useClass', { useClass: Options }],
    ['useExisting', { imports, useExisting: Options }],
  ])('forRootAsync takes its options from %s', async (_, source) => {
    const app = await bootstrap(harness, { imports: [typeOrm(), MessagingModule.forRootAsync(source)], providers });
    expect(await harness.reaches(await enqueue(app.get(Messaging)), 'Succeeded')).toMatchObject({ attempts: 1 });
  });

  test('a named DataSource is used, and the default one beside it is not', async () => {
    const module = MessagingModule.forRoot({ schema, dataSourceName: 'orders' });
    const app = await bootstrap(harness, { imports: [typeOrm(), typeOrm({ name: 'orders' }), module] });
    const write = (name?: string) =>
      app.get<DataSource>(getDataSourceToken(name)).transaction((tx) => app.get(Messaging).queue(tx).enqueue(Ping, 1));
    await write('orders');
    await expect(write()).rejects.toThrow('another DataSource');
    expect(await harness.count('pending')).toBe(1);
  });

  test("a DataSource of the application's own needs no TypeOrmModule", async () => {
    const module = MessagingModule.forRoot({ schema, dataSource: harness.dataSource });
    await enqueue((await bootstrap(harness, { imports: [module] })).get(Messaging));
    expect(await harness.count('pending')).toBe(1);
  });

  test('two registrations share out the handlers by include', async () => {
    const seen: string[] = [];
    const handlerNamed = (name: string) => {
      @MessageHandler(Ping)
      class Named {
        handle = () => void seen.push(name);
      }
      return Named;
    };
    const billing = moduleOf({ providers: [handlerNamed('billing')] });
    const second = { ...worker, name: 'billing', dataSourceName: 'billing', schema: uniqueName(), migrate: true };
    const app = await bootstrap(harness, {
      imports: [
        ...[typeOrm(), typeOrm({ name: 'billing' }), billing],
        MessagingModule.forRoot(worker),
        MessagingModule.forRoot({ ...second, include: [billing] }),
      ],
      providers: [handlerNamed('main')],
    });
    for (const name of ['billing', undefined]) {
      const messaging = app.get<Messaging>(getMessagingToken(name));
      await enqueue(messaging);
      await messaging.drain();
    }
    expect(seen).toEqual(['billing', 'main']);
  });

  test.each([
    [{ dataSource: undefined }, 'found no DataSource. Import TypeOrmModule.forRoot()'],
    [{ dataSource: undefined, dataSourceName: 'nope' }, "no DataSource named 'nope'"],
    [{ dataSource: 'orders' }, "dataSourceName: 'orders'"],
    [{ include: [PingHandler] }, 'include[0] (PingHandler) is not a module'],
    [{ autoStart: 'false' }, 'autoStart of MessagingModule must be a boolean'],
    [{ consumer: {} }, "unknown option 'consumer'"],
    [{ consumers: { default: {} } }, 'has no handlers'],
    [{ schema: 'never_migrated' }, 'messagingMigration'],
  ])('%j stops the bootstrap with a reason', async (options, reason) => {
    const module = MessagingModule.forRoot({ schema, dataSource: harness.dataSource, ...(options as object) });
    await expect(bootstrap(harness, { imports: [module] })).rejects.toThrow(reason);
  });

  test('registering twice under one name is refused, since each would consume', async () => {
    const imports = [1, 2].map(() => MessagingModule.forRoot({ schema, dataSource: harness.dataSource }));
    await expect(bootstrap(harness, { imports })).rejects.toThrow('registered twice');
  });
});

describe('lifecycle', () => {
  test('the same modules are a quiet web process or a worker, by the environment', async () => {
    const start = (env: Record<string, string>) =>
      bootstrap(harness, {
        imports: [typeOrm(), MessagingModule.forRoot(bindOptions({ config: { schema }, env }))],
        providers,
      });
    const web = await start({});
    const id = await enqueue(web.get(Messaging));
    expect(web.get(Messaging).status()).toBeUndefined();
    expect(web.logs.filter((line) => !line.startsWith('log:'))).toEqual([]);
    await start({ MESSAGING_CONSUMERS: 'default' });
    await harness.reaches(id, 'Succeeded');
  });

  test('with autoStart off nothing runs until it is drained', async () => {
    const module = MessagingModule.forRoot({ ...worker, autoStart: false });
    const messaging = (await bootstrap(harness, { imports: [typeOrm(), module], providers })).get(Messaging);
    const id = await enqueue(messaging);
    expect(messaging.status()).toBeUndefined();
    await messaging.drain();
    expect(await harness.get(id)).toMatchObject({ state: 'Succeeded' });
  });

  test('migrate makes the tables before any provider can enqueue', async () => {
    let id = '';
    class Seeder {
      constructor(@InjectMessaging() private readonly messaging: Messaging) {}
      onModuleInit = async () => void (id = await enqueue(this.messaging));
    }
    const module = MessagingModule.forRoot({ schema: uniqueName(), migrate: true });
    const app = await bootstrap(harness, { imports: [typeOrm(), module], providers: [Seeder] });
    expect(await app.get(Messaging).admin.get(id)).toMatchObject({ state: 'New' });
  });

  test("consumers start after every other module's hooks, and stop before them", async () => {
    const running: boolean[] = [];
    class Watcher {
      constructor(@InjectMessaging() private readonly messaging: Messaging) {}
      onApplicationBootstrap = () => running.push(this.messaging.status() !== undefined);
      onModuleDestroy = this.onApplicationBootstrap;
    }
    @Global()
    @Module({ providers: [Watcher] })
    class GlobalModule {}
    const imports = [typeOrm(), MessagingModule.forRoot(worker), GlobalModule, moduleOf({ providers: [Watcher] })];
    const app = await bootstrap(harness, { imports, providers: [PingHandler, Watcher] });
    expect(app.get(Messaging).status()).toBeDefined();
    await app.close();
    expect(running).toEqual(Array(6).fill(false));
  });

  test('a handler that is running at shutdown finishes with its DataSource open', async () => {
    const [started, finish] = [gate(), gate()];
    @MessageHandler(Ping)
    class Slow {
      async handle(_: unknown, { manager }: HandlerContext) {
        started.open();
        await finish.opened;
        await manager.query('SELECT 1');
      }
    }
    const app = await bootstrap(harness, { imports: [typeOrm(), MessagingModule.forRoot(worker)], providers: [Slow] });
    const [messaging, dataSource] = [app.get(Messaging), app.get(DataSource)];
    const stop = jest.spyOn(messaging, 'stop');
    const id = await enqueue(messaging);
    await started.opened;
    const closed = app.close();
    await until(() => stop.mock.calls.length > 0);
    finish.open();
    await closed;
    expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
    expect(dataSource.isInitialized).toBe(false);
  });

  test('health is up, and then down with a reason, in the shape that Terminus reads', async () => {
    const app = await bootstrap(harness, { imports: [typeOrm(), MessagingModule.forRoot(worker)], providers });
    const indicator = app.get(MessagingHealthIndicator);
    expect(await indicator.isHealthy()).toMatchObject({ messaging: { status: 'up' } });
    await app.close();
    expect(await indicator.isHealthy('outbox')).toMatchObject({
      outbox: { status: 'down', message: expect.any(String) },
    });
  });
});
