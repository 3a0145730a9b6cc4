import { createHash } from 'node:crypto';

/** The name of a lock that stands for no row. It is a hash, since servers cut or refuse a long name. */
export function lockName(...parts: string[]): string {
  return createHash('sha256').update(parts.join('\n')).digest('hex');
}
