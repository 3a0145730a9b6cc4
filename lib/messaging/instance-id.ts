import { hostname } from 'node:os';

const inUse = new Set<string>();

/**
 * Takes the default instance id. A second worker in the same process gets a suffix, or it would take back the claims
 * of the first. They get the same ids again after a restart, if they start in the same order.
 */
export function takeDefaultInstanceId(): string {
  const base = `${hostname()}:${process.pid}`;
  let id = base;
  for (let n = 2; inUse.has(id); n++) id = `${base}:${n}`;
  inUse.add(id);
  return id;
}

export function freeInstanceId(id: string): void {
  inUse.delete(id);
}
