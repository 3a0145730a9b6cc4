import { ConfigurationError, SchemaError, ValidationError } from '../index';

export const EXIT = { ok: 0, failed: 1, usage: 2 } as const;

/** The command line is wrong. */
export class UsageError extends Error {}

export function exitCodeOf(error: unknown): number {
  const isUsage = [UsageError, ValidationError, ConfigurationError].some((type) => error instanceof type);
  return isUsage ? EXIT.usage : EXIT.failed;
}

/** The cause of an error in one line. */
export function reasonOf(error: unknown): string {
  if (error instanceof SchemaError) {
    // The error's second sentence tells a program how to migrate, so it is replaced with advice for the command line.
    const [problem, , ...more] = error.message.split('. ');
    return [problem, "Run 'typeorm-outbox migrate', or name another with --schema", ...more]
      .join('. ')
      .replace(/\.?$/, '.');
  }
  const { message = String(error), errors } = Object(error) as Partial<AggregateError>;
  // A refused connection to a host with several addresses has no message of its own.
  return message === '' && errors ? errors.map(reasonOf).join('; ') : String(message).split('\n')[0]!;
}

/**
 * Masks passwords in the text of an error. An error may quote any argument, and a database URL may have been typed in
 * the place of any argument.
 */
export function withoutPasswords(text: string): string {
  return text.replace(/(:\/\/[^:/\s]*:).*@/g, '$1***@').replace(/\b(password|pwd)=[^&;'\s]*/gi, '$1=***');
}
