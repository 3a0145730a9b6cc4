import type { EntityManager } from 'typeorm';
import { z } from 'zod';
import type { EnvelopeOptions, HandlerRegistration, MessagingOptions } from '../index';
import { envelopeOptions, instant, integer, optionsObject } from '../messaging/test-seam';
import { recorderHosts, type Recorder } from './recorder';

/** A decorated class, an instance of one, or what `handler()` or `job()` returned. */
export type HandlerUnderTest<Instance> = Instance | (new (...args: never[]) => Instance) | HandlerRegistration;

/** The envelope of the message, and what its context is to hold. */
export interface RunOptions extends EnvelopeOptions, Pick<MessagingOptions, 'resolve' | 'middleware'> {
  /** The id of the message. Give the same one twice to test a redelivery. Default: a new one. */
  id?: string;
  /** Default: 1. */
  attempt?: number;
  /** Default: that of the definition, or else the recorder's. */
  maxAttempts?: number;
  /** A real manager, or a mock whose members may have any type. With none, reading `context.manager` throws. */
  manager?: { [Member in keyof EntityManager]?: unknown };
  /** Aborts `context.signal`. */
  signal?: AbortSignal;
  /** Receives what goes to `context.queue` and `context.jobs`. Default: a new one, with only the default stream. */
  recorder?: Recorder;
}

/** The options of `runJob`. */
export interface RunJobOptions extends RunOptions {
  /** Default: now. */
  scheduledAt?: Date | string;
}

/** The options of `runHandler` for a `.failed`. The envelope is that of the message which failed. */
export interface RunFailureOptions extends RunOptions {
  /** What the message failed with. */
  error?: unknown;
  /** How many attempts it had. Default: 1. */
  attempts?: number;
}

/** What a run did. */
export interface RunResult {
  /** The delay in milliseconds, if the handler snoozed. */
  readonly snoozed?: number;
  /** What the recorder of the run holds. */
  readonly enqueued: Recorder['enqueued'];
  readonly recorder: Recorder;
}

const count = integer(1, 2 ** 31 - 1);

export const runOptions = optionsObject({
  ...envelopeOptions.shape,
  id: z.guid().toLowerCase().optional(),
  attempt: count.default(1),
  maxAttempts: count.optional(),
  manager: z.custom<EntityManager>().optional(),
  signal: z.custom<AbortSignal>((value) => 'aborted' in Object(value), 'must be an AbortSignal').optional(),
  recorder: z
    .custom<Recorder>((value) => recorderHosts.has(value as Recorder), 'must be what createRecorder() returned')
    .optional(),
  resolve: z.custom<MessagingOptions['resolve']>().optional(),
  middleware: z.custom<MessagingOptions['middleware']>().optional(),
  scheduledAt: instant.optional(),
  error: z.unknown().optional(),
  attempts: count.default(1),
});
