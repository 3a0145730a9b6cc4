import type { Definition, IJobScheduler, IMessageQueue, MessagingConfig, TransactionScope } from '../index';
import { detachedHost, type DetachedHost } from '../messaging/test-seam';
import { MemoryStore, type RecordedMessage } from './memory-store';
import { typeName } from './type-name';

/** The application's own configuration fits. What counts is `streams`, `maxPayloadBytes`, `retry` and `jobRetry`. */
export type RecorderOptions = MessagingConfig;

/** Stands in for `Messaging` in a unit test: it checks what it is given as the real one does, and keeps it in memory. */
export interface Recorder {
  /** A recording queue. The scope is ignored, so a mock of a manager will do. */
  queue(scope?: TransactionScope): IMessageQueue;
  /** A recording scheduler. */
  jobs(scope?: TransactionScope): IJobScheduler;
  /** The messages and jobs so far, oldest first: all of them, or those of one definition. */
  enqueued<Input = unknown>(type?: Definition<unknown, Input>): RecordedMessage<Input>[];
  /** Forgets all messages, jobs and schedules. */
  clear(): void;
}

/** Where a run finds the queues of the recorder that it is given. */
export const recorderHosts = new WeakMap<Recorder, DetachedHost>();

/** Makes a {@link Recorder}. It needs no database. */
export function createRecorder(options: RecorderOptions = {}): Recorder {
  const store = new MemoryStore();
  const host = detachedHost(store, options);
  const recorder: Recorder = {
    queue: () => host.queue('autocommit', {}),
    jobs: () => host.jobs('autocommit', {}),
    enqueued<Input>(type?: Definition<unknown, Input>) {
      const name = type === undefined ? undefined : typeName(type);
      const all = [...store.messages.values()] as RecordedMessage<Input>[];
      return all.filter((message) => name === undefined || message.type === name);
    },
    clear: () => store.clear(),
  };
  recorderHosts.set(recorder, host);
  return recorder;
}
