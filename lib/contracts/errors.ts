import type { ErrorInfo } from './error-info';

/** The base class of the errors that this library raises itself, as opposed to those of a handler or a driver. */
export class MessagingError extends Error {
  override name = 'MessagingError';
}

/** An option, a definition or a handler list is wrong. */
export class ConfigurationError extends MessagingError {
  override name = 'ConfigurationError';
}

/** A payload, an option or an argument was refused. Nothing was written, so the transaction is still usable. */
export class ValidationError extends MessagingError {
  override name = 'ValidationError';
}

/** A queue or a scheduler was used in a transaction that has not begun, has ended or is rolling back. */
export class NoTransactionError extends MessagingError {
  override name = 'NoTransactionError';
}

/** The tables are missing, or older than this version of the library needs. */
export class SchemaError extends MessagingError {
  override name = 'SchemaError';
}

/** `resultOf` rejects with this if the job has ended Failed or Cancelled, and so has no result. */
export class JobFailedError extends MessagingError {
  override name = 'JobFailedError';

  constructor(
    readonly jobId: string,
    readonly state: 'Failed' | 'Cancelled',
    /** The error that the job failed with. For a cancelled job, the error of its last attempt, if there was one. */
    readonly error?: ErrorInfo,
  ) {
    super(
      `The job ${jobId} ${state === 'Failed' && error ? `failed: ${error.message}` : `ended ${state}.`}`,
      error && { cause: error },
    );
  }
}

/**
 * A workflow's step has failed for good: it has used up its attempts, or a child job has not succeeded. The workflow's
 * function may catch this error to compensate.
 */
export class StepFailedError extends MessagingError {
  override name = 'StepFailedError';

  constructor(
    /** The step's name. */
    readonly step: string,
    readonly error: ErrorInfo,
  ) {
    super(`The step '${step}' failed: ${error.message}`, { cause: error });
  }
}
