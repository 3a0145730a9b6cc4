import { z } from 'zod';
import type { Admin } from '../admin/admin';
import type { JobDefinition } from '../contracts/definition';
import type { Duration } from '../contracts/duration';
import { JobFailedError, MessagingError, ValidationError } from '../contracts/errors';
import { requireKind } from '../enqueue/envelope';
import { timerDuration } from '../support/duration';
import { optionsObject, parseOrThrow } from '../support/parse';
import { parsePayload } from '../support/payload';
import { quote } from '../support/text';

/** How long to wait for a result. */
export interface ResultOptions {
  /** Default: 30 seconds. */
  timeout?: Duration;
  /** Ends the wait, and not the job. */
  signal?: AbortSignal;
}

const resultOptions = optionsObject({
  timeout: timerDuration(1).optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

export async function resultOf(
  admin: Admin,
  job: JobDefinition,
  id: string,
  given: ResultOptions = {},
): Promise<unknown> {
  requireKind(job, 'job', 'resultOf');
  const options = parseOrThrow(resultOptions, given, 'Bad options of resultOf', ValidationError);
  for (;;) {
    const found = await admin.get(id);
    if (!found) {
      throw new ValidationError(
        `There is no job with the id ${quote(id)}. It may have been deleted, or its transaction may not have committed.`,
      );
    }
    const { type, state, error } = found;
    if (type !== job.name)
      throw new ValidationError(`The id ${found.id} is that of a ${quote(type)}, not of a '${job.name}'.`);
    if (state === 'Failed' || state === 'Cancelled') throw new JobFailedError(found.id, state, error);
    if (state !== 'Succeeded') await admin.waitFor(id, options);
    else if (!job.result) return undefined;
    else if ('result' in found) return parsePayload(job.result, found.result);
    else
      throw new MessagingError(
        `The job ${found.id} has succeeded, but on a worker whose '${type}' declares no result.`,
      );
  }
}
