import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import type { Progress } from '../contracts/handler';
import { optionsObject, parseOrThrow } from '../support/parse';
import { storableText } from '../support/text';

const MAX_TEXT = 1000;

const amount = z.number().min(0).optional();
const progress = optionsObject({ done: amount, total: amount, text: z.string().optional() });

/** Checks a job's report of its progress, and keeps only the fields that were given. */
export function checkProgress(given: unknown): Progress {
  const { done, total, text } = parseOrThrow(progress, given, 'Bad progress', ValidationError);
  return {
    ...(done !== undefined && { done }),
    ...(total !== undefined && { total }),
    ...(text !== undefined && { text: storableText(text, MAX_TEXT) }),
  };
}
