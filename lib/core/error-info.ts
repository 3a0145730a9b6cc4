import { inspect } from 'node:util';
import { storableText } from './text';

/** An error as it is stored. */
export interface ErrorInfo {
  readonly name: string;
  readonly message: string;
  readonly stack?: string;
}

/** Turns whatever was thrown into text that any database can store. Never throws. */
export function describeError(thrown: unknown): ErrorInfo {
  try {
    const { name, message, stack, errors } = Object(thrown) as Record<string, unknown>;
    if (typeof message !== 'string') {
      const text = typeof thrown === 'string' ? thrown : inspect(thrown, { depth: 2, maxStringLength: 1000 });
      return { name: 'NonError', message: storableText(text, 4000) };
    }
    // A refused connection to a host with several addresses is an AggregateError with no message of its own.
    const text = message === '' && Array.isArray(errors) ? errors.map(String).join('; ') : message;
    return {
      name: storableText(typeof name === 'string' ? name : 'Error', 200),
      message: storableText(text, 4000),
      ...(typeof stack === 'string' && { stack: storableText(stack, 16_000) }),
    };
  } catch {
    return { name: 'NonError', message: 'The thrown value could not be read.' };
  }
}
