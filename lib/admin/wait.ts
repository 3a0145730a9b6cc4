import { z } from 'zod';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { FinalState } from '../contracts/message';
import { timerDuration } from '../support/duration';
import { optionsObject, parseOrThrow } from '../support/parse';
import { DeadlineError, pause, within } from '../support/waiting';
import { messageId } from './filter';
import type { AdminReads } from './store/reads';

/** `waitFor` ran out of time. The message is unaffected. */
export class WaitTimeoutError extends MessagingError {
  override name = 'WaitTimeoutError';
}

const waitOptions = optionsObject({
  timeout: timerDuration(1).prefault('30s'),
  signal: z.instanceof(AbortSignal).optional(),
});

/** Polls a message until it has ended, at intervals that grow from 10 ms to 250 ms. */
export async function waitForMessage(reads: AdminReads, given: string, options: unknown): Promise<FinalState> {
  const id = parseOrThrow(messageId, given, 'Cannot wait', ValidationError);
  const { timeout, signal } = parseOrThrow(waitOptions, options, 'Bad options of waitFor', ValidationError);
  const over = new AbortController();
  let seen = 'The database gave no answer';
  const poll = async (): Promise<FinalState> => {
    for (let wait = 10; ; wait = Math.min(wait * 2, 250)) {
      signal?.throwIfAborted();
      over.signal.throwIfAborted();
      const state = (await reads.message(id, false))?.state;
      if (state && state !== 'New' && state !== 'InProgress') return state;
      // An unknown id may belong to a transaction that has yet to commit.
      seen = state ? `It is still ${state}` : 'There is no message with this id';
      await pause(wait, over.signal);
    }
  };
  try {
    return await within(timeout, 'The message', poll());
  } catch (error) {
    if (!(error instanceof DeadlineError)) throw error;
    throw new WaitTimeoutError(`The message ${id} did not finish in ${timeout} ms. ${seen}.`);
  } finally {
    over.abort();
  }
}
