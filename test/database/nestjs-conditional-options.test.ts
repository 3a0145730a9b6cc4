import { bindOptions, createMessaging, defineMessage, handler, Messaging, type MessagingConfig } from 'typeorm-outbox';
import { MessagingModule } from 'typeorm-outbox/nestjs';
import { useHarness } from '../support/harness';
import { bootstrap } from '../support/nest';

const harness = useHarness();
const Ping = defineMessage('ping');
const handlers = [handler(Ping, () => {})];

async function inNest(config: MessagingConfig) {
  const { schema, dataSource } = harness;
  const module = MessagingModule.forRootAsync({ useFactory: () => ({ schema, dataSource, handlers, ...config }) });
  const { get, logs } = await bootstrap(harness, { imports: [module] });
  return { messaging: get(Messaging), logs };
}

async function byHand(config: MessagingConfig) {
  const { schema, dataSource } = harness;
  const logs: string[] = [];
  const logger = { warn: (line: string) => logs.push(`warn: ${line}`), error: (line: string) => logs.push(line) };
  const messaging = createMessaging({ schema, dataSource, handlers, logger, ...config });
  harness.onCleanup(() => messaging.stop());
  await messaging.start();
  return { messaging, logs };
}

describe.each([
  ['MessagingModule', inNest],
  ['createMessaging', byHand],
  ['bindOptions', (config: MessagingConfig) => byHand(bindOptions({ config, env: {} }))],
])('in %s, an entry that is undefined is left out', (_, start) => {
  test('of consumers, so its stream is not consumed and need not be declared', async () => {
    const consumers = { default: {}, mail: undefined, undeclared: undefined };
    const { messaging, logs } = await start({ streams: ['mail'], consumers });
    await harness.reaches(await messaging.queue('autocommit').enqueue(Ping, undefined), 'Succeeded');
    expect(messaging.status()?.consumers.map(({ stream }) => stream)).toEqual(['default']);
    expect(logs.filter((line) => line.includes('mail'))).toEqual([]);
  });

  test('of consumers, so a host with no other entry only enqueues, and is healthy', async () => {
    const { messaging, logs } = await start({ consumers: { default: undefined } });
    expect(messaging.status()).toBeUndefined();
    expect(await messaging.health()).toMatchObject({ healthy: true });
    expect(logs.filter((line) => /^warn|Consuming/.test(line))).toEqual([]);
  });

  test('of retention.streams', async () => {
    const { logs } = await start({ consumers: { default: {} }, retention: { streams: { undeclared: undefined } } });
    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([]);
  });

  test('while null is still refused', async () => {
    await expect(async () => start({ consumers: { default: null as never } })).rejects.toThrow('consumers.default');
  });
});
