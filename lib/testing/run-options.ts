import type { EntityManager } from 'typeorm';
import type { EnvelopeOptions, HandlerRegistration, MessagingOptions, Progress, SnoozeOptions } from '../index';
import type { Recorder } from './recorder';

/** A decorated class, an instance of one, or what `handler()`, `batchHandler()` or `job()` returned. */
export type HandlerUnderTest<Instance> = Instance | (new (...args: never[]) => Instance) | HandlerRegistration;

/** The options of `runHandler`: the message's ids and metadata, and what the handler's context holds. */
export interface RunOptions extends EnvelopeOptions, Pick<MessagingOptions, 'resolve' | 'middleware'> {
  /** The id of the message. Give the same one twice to test a redelivery. Default: a new one. */
  id?: string;
  /** For a subscription or its `.failed`, the id of the event. Default: a new one. */
  eventId?: string;
  /** The value of `context.attempt`. Default: 1. */
  attempt?: number;
  /** The value of `context.maxAttempts`. Default: that of the definition's `retry`, or else of the recorder's. */
  maxAttempts?: number;
  /**
   * The value of `context.manager`: a real manager, or a mock whose members may have any type. If it is left out,
   * reading `context.manager` throws.
   */
  manager?: { [Member in keyof EntityManager]?: unknown };
  /** Aborts `context.signal`. */
  signal?: AbortSignal;
  /** Records what goes to `context.queue` and `context.jobs`. Default: a new recorder, with only the default stream. */
  recorder?: Recorder;
}

/** The options of `runJob`. */
export interface RunJobOptions extends RunOptions {
  /** The value of `context.scheduledAt`. Default: now. */
  scheduledAt?: Date | string;
}

/** The options of `runHandler` for a failure handler. The ids and metadata are those of the message that failed. */
export interface RunFailureOptions extends RunOptions {
  /** What the message failed with. */
  error?: unknown;
  /** How many attempts the failed message had. Default: 1. */
  attempts?: number;
}

/** One message of a batch. Each id or `metadata` that it gives takes the place of the same option of `runBatch`. */
export interface BatchItem<Input> extends EnvelopeOptions, Pick<RunOptions, 'id' | 'eventId'> {
  payload: Input;
}

/** The options of `runBatch`. */
export type RunBatchOptions = Omit<RunOptions, 'id' | 'eventId'>;

/** What a run did. */
export interface RunResult {
  /** The delay in milliseconds, if the handler snoozed. */
  readonly snoozed?: number;
  /** The `hold` of that snooze. */
  readonly hold?: SnoozeOptions['hold'];
  /** Lists what the handler has enqueued, scheduled or published. It is short for `recorder.enqueued`. */
  readonly enqueued: Recorder['enqueued'];
  readonly recorder: Recorder;
}

/** What the run of a job did. */
export interface RunJobResult<Result = unknown> extends RunResult {
  /** What `resultOf` would give. Undefined if the job declares no `result`, or has snoozed. */
  readonly result?: Result;
  /** The job's progress after each call of `context.progress`. A field that a call left out keeps its earlier value. */
  readonly progress: readonly Progress[];
}

/** What the run of a batch did. */
export interface RunBatchResult extends RunResult {
  /** The messages that failed while the rest of the batch went on. `index` is the position among the items. */
  readonly failures: readonly { readonly index: number; readonly id: string; readonly error: unknown }[];
}
