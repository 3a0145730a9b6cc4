import { hostname } from 'node:os';
import { threadId } from 'node:worker_threads';

// The set is kept under a registered symbol, so that a second copy of the package sees the ids that the first has
// taken.
const IN_USE: unique symbol = Symbol.for('typeorm-outbox.instanceIds');
const inUse = ((globalThis as { [IN_USE]?: Set<string> })[IN_USE] ??= new Set());

/**
 * Reserves the default instance id. A second worker in the same process gets a suffix, or it would recover the first
 * worker's claims as its own. After a restart the workers get the same ids again, if they start in the same order.
 */
export function takeDefaultInstanceId(): string {
  // Threads share a pid, but not the set of ids.
  const base = `${hostname()}:${process.pid}${threadId === 0 ? '' : `:t${threadId}`}`;
  let id = base;
  for (let n = 2; inUse.has(id); n++) id = `${base}:${n}`;
  inUse.add(id);
  return id;
}

export function freeInstanceId(id: string): void {
  inUse.delete(id);
}
