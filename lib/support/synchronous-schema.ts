import type { z } from 'zod';

/** Deeper schemas, and so all recursive ones, count as asynchronous. */
const MAX_DEPTH = 16;

/**
 * The kinds of zod schema and check that never await a function of the application's. A kind that a later zod adds is
 * not listed, and so counts as asynchronous, which is the safe side.
 */
const SYNCHRONOUS_KINDS = new Set([
  // Schemas
  'any',
  'array',
  'bigint',
  'boolean',
  'catch',
  'date',
  'default',
  'enum',
  'intersection',
  'literal',
  'never',
  'nonoptional',
  'null',
  'nullable',
  'number',
  'object',
  'optional',
  'prefault',
  'readonly',
  'record',
  'string',
  'template_literal',
  'tuple',
  'undefined',
  'union',
  'unknown',
  'void',
  // Checks
  'greater_than',
  'less_than',
  'multiple_of',
  'number_format',
  'length_equals',
  'max_length',
  'min_length',
  'string_format',
  'overwrite',
]);

/** The fields in which those kinds keep further schemas and checks, apart from an object's shape. */
const NESTED_FIELDS = [
  'catchall',
  'checks',
  'element',
  'innerType',
  'items',
  'keyType',
  'left',
  'options',
  'rest',
  'right',
  'valueType',
];

const cache = new WeakMap<z.ZodType, boolean>();

/** Whether a zod schema is certain never to meet a promise, so that zod's faster, synchronous parser can run it. */
export function isSynchronous(schema: z.ZodType): boolean {
  let answer = cache.get(schema);
  if (answer === undefined) {
    answer = isSynchronousNode(schema, 0);
    cache.set(schema, answer);
  }
  return answer;
}

function isSynchronousNode(node: unknown, depth: number): boolean {
  const def = (node as { _zod?: { def: Record<string, unknown> } })._zod?.def;
  if (!def || depth > MAX_DEPTH || !SYNCHRONOUS_KINDS.has((def.check ?? def.type) as string)) return false;
  const nested = [...Object.values(def.shape ?? {}), ...NESTED_FIELDS.flatMap((field) => def[field] ?? [])];
  return nested.every((child) => isSynchronousNode(child, depth + 1));
}
