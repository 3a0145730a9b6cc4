import { ValidationError } from '../index';
import type {
  Definition,
  EventDefinition,
  JobScheduler,
  MessageQueue,
  SignalDefinition,
  MessagingConfig,
  TransactionScope,
} from '../index';
import { detachedHost, hasKind, requireKind, type DetachedHost } from '../messaging/test-seam';
import { MemoryStore, type RecordedMessage, type RecordedSignal } from './memory-store';
import { addMissingMembers } from './missing-members';
import { typeName } from './type-name';

/**
 * A recorder accepts the application's whole configuration, and uses `streams`, `maxPayloadBytes`, `retry` and
 * `jobRetry`.
 */
export type RecorderOptions = MessagingConfig;

/** Stands in for `Messaging` in a unit test. It checks messages as the real one does, and keeps them in memory. */
export interface Recorder {
  /** A recording queue. The scope is ignored, so a mock of a manager will do. */
  queue(scope?: TransactionScope): MessageQueue;
  /** A recording scheduler. */
  jobs(scope?: TransactionScope): JobScheduler;
  /** The messages, jobs and events so far, oldest first: all of them, or those of one definition. */
  enqueued<Input = unknown>(
    type?: Definition<unknown, Input> | EventDefinition<unknown, Input>,
  ): RecordedMessage<Input>[];
  /** The signals so far, oldest first: all of them, or those of one definition. */
  signals<Input = unknown>(signal?: SignalDefinition<unknown, Input>): RecordedSignal<Input>[];
  /** Forgets all messages, jobs, events, signals, keys and schedules. */
  clear(): void;
}

/** The host behind each recorder, through which `runHandler` makes the queues of a handler's context. */
export const recorderHosts = new WeakMap<Recorder, DetachedHost>();

/**
 * Makes a {@link Recorder}. It needs no database.
 *
 * @example
 * ```ts
 * const recorder = createRecorder();
 * await recorder.queue('autocommit').enqueue(OrderPlaced, { orderId: 7 });
 * expect(recorder.enqueued(OrderPlaced)).toMatchObject([{ payload: { orderId: 7 } }]);
 * ```
 */
export function createRecorder(options: RecorderOptions = {}): Recorder {
  const store = new MemoryStore();
  const host = detachedHost(store, options);
  const recorder: Recorder = {
    queue: () => host.queue('autocommit', {}),
    jobs: () => host.jobs('autocommit', {}),
    enqueued<Input>(type?: Definition<unknown, Input> | EventDefinition<unknown, Input>) {
      const name = type === undefined ? undefined : typeName(type);
      if (hasKind(type, 'subscription')) {
        throw new ValidationError(
          `A recorder delivers nothing to '${name}'. Pass its event to see what was published.`,
        );
      }
      const all = [...store.messages.values()] as RecordedMessage<Input>[];
      return all.filter((message) => name === undefined || message.type === name);
    },
    signals<Input>(signal?: SignalDefinition<unknown, Input>) {
      if (signal !== undefined) requireKind(signal, 'signal', 'signals');
      return store.signals.filter(({ name }) => !signal || name === signal.name) as RecordedSignal<Input>[];
    },
    clear: () => store.clear(),
  };
  addMissingMembers(recorder);
  recorderHosts.set(recorder, host);
  return recorder;
}
