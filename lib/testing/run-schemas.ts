// The checks of the options whose types are in run-options.ts.
import type { EntityManager } from 'typeorm';
import { z } from 'zod';
import type { MessagingOptions } from '../index';
import { envelopeOptions, instant, integer, optionsObject } from '../messaging/test-seam';
import { recorderHosts, type Recorder } from './recorder';

const count = integer(1, 2 ** 31 - 1);

const ids = { id: z.guid().toLowerCase().optional(), eventId: z.guid().toLowerCase().optional() };

const sharedShape = {
  ...envelopeOptions.shape,
  attempt: count.default(1),
  maxAttempts: count.optional(),
  manager: z.custom<EntityManager>().optional(),
  signal: z.custom<AbortSignal>((value) => 'aborted' in Object(value), 'must be an AbortSignal').optional(),
  recorder: z
    .custom<Recorder>((value) => recorderHosts.has(value as Recorder), 'must be what createRecorder() returned')
    .optional(),
  resolve: z.custom<MessagingOptions['resolve']>().optional(),
  middleware: z.custom<MessagingOptions['middleware']>().optional(),
};

export const runBatchOptions = optionsObject(sharedShape);
export const batchItems = z
  .array(optionsObject({ ...envelopeOptions.shape, ...ids, payload: z.unknown().optional() }))
  .min(1);
export const runOptions = optionsObject({
  ...sharedShape,
  ...ids,
  scheduledAt: instant.optional(),
  error: z.unknown().optional(),
  attempts: count.default(1),
});
