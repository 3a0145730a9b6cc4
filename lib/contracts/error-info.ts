/** An error as it is stored. */
export interface ErrorInfo {
  readonly name: string;
  readonly message: string;
  readonly stack?: string;
  /** The error's `code`, such as `'ECONNREFUSED'` or a SQLSTATE. */
  readonly code?: string | number;
  /** The error's `cause`. A very long chain is cut. */
  readonly cause?: ErrorInfo;
  /** The `errors` of an `AggregateError`, up to the first 10. */
  readonly errors?: readonly ErrorInfo[];
}
