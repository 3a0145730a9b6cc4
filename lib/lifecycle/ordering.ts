import type { Change } from './change';

/**
 * The changes that an ordering key needs when a message has left it or joined it.
 *
 * Of the messages of a key, only the head can be claimed, and the others are parked. Only a worker's claim makes a head, so
 * a nudge asks a worker to look at the key. A parked message needs one too when it leaves, since a worker may be just about
 * to make it the head.
 */
export function advanceKey(stream: string, orderingKey: string | null): Change[] {
  return orderingKey === null ? [] : [{ kind: 'nudge', stream, orderingKey }];
}
