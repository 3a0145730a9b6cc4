import { Inject, Injectable, Scope, type Provider } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { ConfigurationError, defineEvent, defineJob, defineMessage, handler, Job } from 'typeorm-outbox';
import { MessageHandler, Messaging, RecurringJob } from 'typeorm-outbox';
import { BatchHandler, defineSignal, defineThrottle, defineWorkflow, Workflow } from 'typeorm-outbox';
import type { Delivery, Flow, Message, MessageFailed } from 'typeorm-outbox';
import { InjectMessaging, MessagingModule, type MessagingModuleOptions } from 'typeorm-outbox/nestjs';
import { z } from 'zod';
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
    handle = () => void seen.push({ unitOfWork: this.work.number, payload: this.work.message.payload });
  }
  @MessageHandler(Ping)
  class Second extends First {}
  await ping([UnitOfWork, First, Second], [10, 20]);
  expect(seen).toEqual([
    { unitOfWork: 1, payload: 10 },
    { unitOfWork: 1, payload: 10 },
    { unitOfWork: 2, payload: 20 },
    { unitOfWork: 2, payload: 20 },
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
  expect({ runs: seen.length, instances: new Set(seen).size }).toEqual({ runs: 2, instances: count });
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

test.each([
  ['handle', 'ping', MessageHandler(Ping)],
  ['execute', 'sweep', Job(defineJob('sweep'))],
])('a provider with no %s() fails the bootstrap', async (method, name, decorate) => {
  class Misspelt {
    run() {}
  }
  decorate(Misspelt as never);
  const error = await ping([Misspelt], []).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toBe(`The handler of '${name}' has no method ${method}().`);
});

test('a stand-in for a handler that never runs needs no method', async () => {
  const messaging = await ping([{ provide: PingHandler, useValue: {} }], []);
  expect(messaging.status()).toBeDefined();
});

test('subscribers are found, and each gets the event', async () => {
  const Placed = defineEvent<number>('placed');
  const subscribers = ['mail', 'search'].map((name) => {
    @MessageHandler(Placed.subscription(name))
    class Subscriber {
      constructor(@Inject(Notes) private readonly notes: Notes) {}
      handle = ({ type, eventId, payload }: Delivery<number>) => this.notes.add([type, eventId, payload]);
    }
    return Subscriber;
  });
  const messaging = await ping([Notes, ...subscribers], []);
  const eventId = await messaging.queue('autocommit').publish(Placed, 7);
  await messaging.drain();
  expect(seen.sort()).toEqual([
    ['placed/mail', eventId, 7],
    ['placed/search', eventId, 7],
  ]);
});

describe.each([Scope.DEFAULT, Scope.REQUEST])('in the scope %s', (scope) => {
  test('a workflow is found, resumes on a signal, and has its dependencies in each run', async () => {
    const Import = defineWorkflow('import', { schema: z.string(), result: z.string() });
    const Approved = defineSignal<string>('approved');
    let made = 0;
    @Injectable({ scope })
    @Workflow(Import)
    class ImportWorkflow {
      constructor(@Inject(Notes) private readonly notes: Notes) {
        made++;
      }

      async execute(file: string, flow: Flow) {
        await flow.step('load', () => this.notes.add(file));
        const by = await flow.waitFor('approval', Approved);
        await flow.step('apply', () => this.notes.add(by));
        return `${file} by ${by}`;
      }
    }
    const messaging = await ping([Notes, ImportWorkflow], []);
    const jobs = messaging.jobs('autocommit');

    const [id] = await jobs.scheduleMany(Import, [{ params: 'a.csv' }]);
    await messaging.drain();
    await jobs.signal(id!, Approved, 'ada');

    expect(await messaging.resultOf(Import, id!)).toBe('a.csv by ada');
    expect({ seen, instances: made }).toEqual({ seen: ['a.csv', 'ada'], instances: scope === Scope.REQUEST ? 2 : 1 });
  });

  test('a batch handler is found, and its throttle holds', async () => {
    const Call = defineMessage<number>('call', {
      throttle: defineThrottle('partner', { rate: { max: 3, per: '1h' } }),
    });
    @Injectable({ scope })
    @BatchHandler(Call, { size: 10 })
    class Caller {
      constructor(@Inject(Notes) private readonly notes: Notes) {}

      handle(messages: Message<number>[]) {
        this.notes.add(messages.map(({ payload }) => payload));
      }
    }
    const messaging = await ping([Notes, Caller], [], { autoStart: false });

    await messaging.queue('autocommit').enqueueMany(
      Call,
      [1, 2, 3, 4].map((payload) => ({ payload })),
    );
    await messaging.drain();

    expect(seen.flat()).toEqual([1, 2, 3]);
  });
});

test('the REQUEST of a batch is its first message, and names no tenant if the batch has several', async () => {
  @BatchHandler(Ping, { size: 10, acrossTenants: true })
  class Mixed {
    constructor(@Inject(REQUEST) private readonly request: Message) {}

    handle(messages: Message[]) {
      seen.push(messages.length, this.request.id, this.request.tenantId);
    }
  }
  const messaging = await ping([Mixed], [], { autoStart: false });
  const items = ['a', 'b'].map((tenantId) => ({ payload: 1, tenantId }));
  const [first] = await messaging.queue('autocommit').enqueueMany(Ping, items);
  await messaging.drain();
  expect(seen).toEqual([2, first, undefined]);
});

test.each([
  ['execute', Workflow(defineWorkflow('mute'))],
  ['handle', BatchHandler(Ping, { size: 2 })],
])('the bootstrap fails for a workflow or a batch handler with no %s', async (method, decorate) => {
  class Mute {}
  decorate(Mute as never);
  await expect(ping([Mute], [])).rejects.toThrow(`has no method ${method}()`);
});
