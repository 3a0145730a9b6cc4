import { Inject, Injectable, Scope, type Provider } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { defineJob, defineMessage, handler, Job, MessageHandler, Messaging, RecurringJob } from 'typeorm-outbox';
import type { Message, MessageFailed } from 'typeorm-outbox';
import { InjectMessaging, MessagingModule, type MessagingModuleOptions } from 'typeorm-outbox/nestjs';
import { useHarness } from '../support/harness';
import { bootstrap, moduleOf, typeOrm } from '../support/nest';

const harness = useHarness();
const Ping = defineMessage<number>('ping');
let seen: unknown[];
beforeEach(() => void (seen = []));

@Injectable()
class Notes {
  add = (note: unknown) => void seen.push(note);
}

@MessageHandler(Ping)
class PingHandler {
  constructor(@Inject(Notes) private readonly notes: Notes) {}

  handle({ payload }: Message<number>) {
    this.notes.add(payload);
  }
}

/** Starts an application with these providers in a feature module, and runs a Ping for each payload. */
async function ping(providers: Provider[], payloads = [1], options: MessagingModuleOptions = {}) {
  const consumers = { default: { maxConcurrentHandlers: 1 } };
  const messagingModule = MessagingModule.forRoot({ schema: harness.schema, consumers, ...options });
  const app = await bootstrap(harness, { imports: [typeOrm(), messagingModule, moduleOf({ providers })] });
  const messaging = app.get(Messaging);
  for (const payload of payloads) await messaging.queue('autocommit').enqueue(Ping, payload);
  await messaging.drain();
  return messaging;
}

test('a provider of any module is found, and gets its private dependencies', async () => {
  await ping([Notes, PingHandler], [1, 2]);
  expect(seen).toEqual([1, 2]);
});

test('jobs, schedules and failure handlers are found too, and may inject Messaging', async () => {
  const Nightly = defineJob('nightly');
  const Doomed = defineJob('doomed');
  @RecurringJob(Nightly, { cron: '0 2 * * *' })
  class NightlyJob {
    constructor(@InjectMessaging() private readonly messaging: Messaging) {}
    execute = () => this.messaging.jobs('autocommit').schedule(Doomed);
  }
  @Job(Doomed)
  class DoomedJob {
    execute = () => Promise.reject(new Error('no luck'));
  }
  @MessageHandler(Doomed.failed)
  class Mourner {
    handle = ({ error }: MessageFailed<undefined>) => void seen.push(error.message);
  }
  const messaging = await ping([NightlyJob, DoomedJob, Mourner], []);
  await messaging.jobs('autocommit').runRecurringNow('nightly');
  await messaging.drain();
  expect(seen).toEqual(['no luck']);
});

test('request-scoped providers are shared by the handlers of a message, and new for the next', async () => {
  let made = 0;
  @Injectable({ scope: Scope.REQUEST })
  class UnitOfWork {
    readonly number = ++made;
    constructor(@Inject(REQUEST) readonly message: Message) {}
  }
  @MessageHandler(Ping)
  class First {
    constructor(@Inject(UnitOfWork) private readonly work: UnitOfWork) {}
    handle = () => void seen.push([this.work.number, this.work.message.payload]);
  }
  @MessageHandler(Ping)
  class Second extends First {}
  await ping([UnitOfWork, First, Second], [10, 20]);
  expect(seen).toEqual([
    [1, 10],
    [1, 10],
    [2, 20],
    [2, 20],
  ]);
});

test.each([
  ['default', Scope.DEFAULT, 1],
  ['transient', Scope.TRANSIENT, 2],
  ['request', Scope.REQUEST, 2],
])('two messages for a handler of the %s scope meet the right number of instances', async (_, scope, count) => {
  @Injectable({ scope })
  @MessageHandler(Ping)
  class Scoped {
    handle = () => void seen.push(this);
  }
  await ping([Scoped], [1, 2]);
  expect([seen.length, new Set(seen).size]).toEqual([2, count]);
});

test.each<[string, Provider[]]>([
  ['useClass under another token', [{ provide: 'pings', useClass: PingHandler }]],
  ['useValue under another token', [{ provide: 'pings', useValue: new PingHandler(new Notes()) }]],
  ['useFactory', [{ provide: PingHandler, inject: [Notes], useFactory: async (notes) => new PingHandler(notes) }]],
  ['a mock under its token', [{ provide: PingHandler, useValue: { handle: () => seen.push(1) } }]],
  ['an alias beside it', [{ provide: 'alias', useExisting: PingHandler }, PingHandler]],
  ['two tokens', [{ provide: 'again', useClass: PingHandler }, PingHandler]],
])('a handler provided with %s runs once', async (_, providers) => {
  await ping([Notes, ...providers]);
  expect(seen).toEqual([1]);
});

test('a handler that a factory hides stops the bootstrap, rather than never run', async () => {
  const hidden = { provide: 'pings', useFactory: () => new PingHandler(new Notes()) };
  await expect(ping([hidden], [], { consumers: {} })).rejects.toThrow('{ provide: PingHandler, useFactory }');
});

test('the handlers option adds functions, and classes that are not providers', async () => {
  @MessageHandler(Ping)
  class Unlisted {
    constructor(@InjectMessaging() private readonly messaging: Messaging) {}
    handle = () => void seen.push(this.messaging instanceof Messaging);
  }
  await ping([Notes, PingHandler], [1], { handlers: [handler(Ping, () => seen.push('fn')), Unlisted, PingHandler] });
  expect(seen).toEqual(['fn', true, 1]);
});

test('a request-scoped constructor that throws fails the attempt, not the application', async () => {
  @Injectable({ scope: Scope.REQUEST })
  @MessageHandler(Ping)
  class Picky {
    constructor(@Inject(REQUEST) message: Message) {
      if (message.payload === 1) throw new Error('not this one');
    }
    handle = ({ payload }: Message<number>) => void seen.push(payload);
  }
  await ping([Picky], [1, 2], { retry: { maxAttempts: 1 } });
  expect(seen).toEqual([2]);
  expect(await harness.count('attempt_error')).toBe(1);
});
