/** The base of every error that this library throws on its own account. */
export class MessagingError extends Error {
  override name = 'MessagingError';
}

/** An option, a definition or a handler list is wrong. */
export class ConfigurationError extends MessagingError {
  override name = 'ConfigurationError';
}

/** A payload or an enqueue option was refused. No SQL has run, so the transaction is still usable. */
export class ValidationError extends MessagingError {
  override name = 'ValidationError';
}

/** A scoped queue was used with no live transaction. */
export class NoTransactionError extends MessagingError {
  override name = 'NoTransactionError';
}

/** The tables are missing, or older than this version of the library needs. */
export class SchemaError extends MessagingError {
  override name = 'SchemaError';
}
