import type { Change } from './change';
import type { Finished, Unfinished } from './message';
import { advanceKey } from './ordering';

/** Deletes a message that no live worker holds, and lets the next message of its ordering key run. */
export function erase(message: Unfinished | Finished): Change[] {
  const isFinished = 'state' in message;
  const orderingKey = isFinished ? message.blocksKey : message.orderingKey;
  return [{ kind: 'erase', id: message.id, isFinished }, ...advanceKey(message.stream, orderingKey)];
}
