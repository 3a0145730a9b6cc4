/** Sizes past which a value is refused. Lengths count UTF-16 code units, as the columns of SQL Server do. */
export const LIMITS = {
  typeName: 200,
  streamName: 100,
  identifier: 255,
  schemaName: 50,
  metadataBytes: 8192,
  nestingDepth: 100,
  payloadBytes: 64 * 1024 * 1024,
  prefetch: 10_000,
  batchSize: 5000,
  throttleCount: 100_000,
  steps: 10_000,
  children: 100_000,
  int32: 2 ** 31 - 1,
} as const;

/**
 * Sizes to which an error is cut before it is stored. The limits named `chain` apply to the errors inside it: its
 * cause, the members of an `AggregateError`, and their causes and members in turn.
 */
export const ERROR_LIMITS = {
  name: 200,
  code: 200,
  message: 4000,
  stack: 16_000,
  members: 10,
  chainDepth: 8,
  chainErrors: 16,
  chainMessage: 1000,
  chainStack: 2000,
  allChainStacks: 8000,
} as const;
