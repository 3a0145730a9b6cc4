import { z } from 'zod';

/**
 * Options by name, such as `consumers`. An entry that is `undefined` counts as left out, as any other option does, so
 * that `{ mail: isWorker ? {} : undefined }` means what it says.
 */
export function optionsRecord<Value>(
  name: z.ZodType<string, string>,
  value: z.ZodType<Value>,
): z.ZodType<Record<string, Value>> {
  return z.preprocess(withoutUndefined, z.record(name, value));
}

function withoutUndefined(given: unknown): unknown {
  // Anything else, such as an array or a Map, goes on unchanged for the record's schema to refuse.
  if (!z.core.util.isPlainObject(given)) return given;
  return Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
}
