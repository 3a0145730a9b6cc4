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
  int32: 2 ** 31 - 1,
} as const;
