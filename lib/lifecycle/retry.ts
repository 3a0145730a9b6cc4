import type { Change } from './change';
import type { Finished } from './message';
import { advanceKey } from './ordering';

/** What a message was enqueued with. */
export interface Enqueued {
  readonly priority: number;
  readonly orderingKey: string | null;
}

/**
 * An operator's retry, which gives a Failed or Cancelled message all of its attempts anew. A message that blocks its
 * ordering key returns as the key's head, and any other goes to the back of its key.
 */
export function retry(message: Finished & Enqueued): Change[] {
  const { id, stream, type, priority, blocksKey } = message;
  if (message.state === 'Succeeded') return [];
  const orderingKey = blocksKey ?? message.orderingKey;
  const parked = orderingKey !== null && blocksKey === null;
  return [
    { kind: 'revive', id, stream, type, priority, orderingKey, parked },
    // A cancel request that came too late for the last run would otherwise cancel the next run.
    { kind: 'forgetCancel', id },
    ...(parked ? advanceKey(stream, orderingKey) : []),
  ];
}
