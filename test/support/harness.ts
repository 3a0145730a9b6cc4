import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import { createMessaging, type MessageDetails, type MessageState, type Messaging } from 'typeorm-outbox';
import type { MessagingEvent, MessagingOptions } from 'typeorm-outbox';
import { connect, dialect, nameIn, type Overrides } from './database';

/** A promise with its resolve function, for a test and a handler to wait on each other. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return { open, opened };
}

/** Resolves with the first truthy answer. For state that has no event to wait on, such as another process's rows. */
export async function until<T>(read: () => T | Promise<T>, what = String(read)): Promise<NonNullable<T>> {
  const deadline = Date.now() + 45_000;
  for (let wait = 5; ; wait = Math.min(wait * 2, 100)) {
    const value = await read();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for: ${what}`);
    await sleep(wait);
  }
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())));
}

export function uniqueName(prefix = 't'): string {
  return `${prefix}_${randomBytes(6).toString('hex')}`;
}

/** The options with which a test's host polls quickly, retries at once, and writes its warnings and errors to `logs`. */
export function quickOptions(logs: string[]): Partial<MessagingOptions> {
  return {
    pollInterval: 50,
    shutdownTimeout: 200,
    retry: { baseDelay: 0 },
    logger: { warn: (line) => logs.push(line), error: (line) => logs.push(line) },
  };
}

/** A host whose log lines and events are kept. */
export type TestHost = Messaging & { logs: string[]; events: MessagingEvent[] };

/**
 * Gives the tests of a file a migrated schema of their own, on either database. After each test its hosts are stopped,
 * its extra DataSources destroyed and the tables emptied.
 */
export function useHarness(overrides: Overrides = {}) {
  const schema = uniqueName();
  const cleanups: (() => unknown)[] = [];
  let observer: Messaging;

  const harness = {
    schema,
    dataSource: undefined as unknown as DataSource,

    /** A host that is not started. It polls quickly and retries at once, unless the options say otherwise. */
    host(options: Partial<MessagingOptions> = {}): TestHost {
      const logs: string[] = [];
      const events: MessagingEvent[] = [];
      const messaging = createMessaging({
        dataSource: harness.dataSource,
        schema,
        ...quickOptions(logs),
        ...options,
      });
      messaging.events$.subscribe((event) => events.push(event));
      cleanups.push(() => messaging.stop());
      return Object.assign(messaging, { logs, events });
    },

    /** A started host that consumes the stream `default`, unless the options name consumers. */
    async worker(handlers: MessagingOptions['handlers'], options: Partial<MessagingOptions> = {}): Promise<TestHost> {
      const worker = harness.host({ consumers: { default: {} }, handlers, ...options });
      await worker.start();
      return worker;
    },

    /** Another DataSource, destroyed after the test. */
    async connect(options: Overrides = {}): Promise<DataSource> {
      const dataSource = await connect(options);
      cleanups.push(() => dataSource.isInitialized && dataSource.destroy());
      return dataSource;
    },

    /** Runs after the test, in reverse order of registration. */
    onCleanup: (cleanup: () => unknown) => void cleanups.push(cleanup),

    get: (id: string) => observer.admin.get(id),

    /** Waits until a message is in a state, and resolves with it. */
    reaches: (id: string, state: MessageState): Promise<MessageDetails> =>
      until(async () => {
        const message = await observer.admin.get(id);
        return message?.state === state ? message : undefined;
      }, `message ${id} to be ${state}`),

    /** The quoted name of a table or view in the schema. */
    table: (name: string) => nameIn(schema, name),

    async count(name: string, where = '1 = 1'): Promise<number> {
      const [row] = await harness.dataSource.query(`SELECT count(*) AS n FROM ${harness.table(name)} WHERE ${where}`);
      return Number(row.n);
    },
  };

  beforeAll(async () => {
    harness.dataSource = await connect(overrides);
    observer = createMessaging({ dataSource: harness.dataSource, schema });
    await observer.migrate();
  });
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
    for (const name of TABLES) await harness.dataSource.query(`DELETE FROM ${harness.table(name)}`);
  });
  afterAll(() => harness.dataSource.destroy());
  return harness;
}

const TABLES = [
  ...'pending outcome body attempt_error nudge cancel_request paused_stream instance schedule'.split(' '),
  ...'subscription event idempotency_key throttle throttle_mark throttle_rule job_result job_progress'.split(' '),
  ...'workflow_step workflow_child workflow_signal tally tally_cursor'.split(' '),
  ...'late_delivery new_subscriber workflow_check'.split(' '),
  ...(dialect === 'mysql' ? ['waiting_key'] : []),
];
