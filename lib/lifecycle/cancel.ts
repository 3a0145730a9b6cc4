import type { Change } from './change';
import { finish } from './finish';
import type { Finished, Unfinished } from './message';
import { advanceKey } from './ordering';
import { attemptsMade } from './recover';

/** Cancels a message that no live worker holds. */
export function cancelWaiting(message: Unfinished): Change[] {
  return finish(message, { state: 'Cancelled', attempts: attemptsMade(message) });
}

/** Cancels a Failed message that blocks its ordering key. Any other finished message is left as it is. */
export function cancelFinished({ id, stream, blocksKey }: Finished): Change[] {
  return blocksKey === null ? [] : [{ kind: 'cancelFinished', id }, ...advanceKey(stream, blocksKey)];
}
