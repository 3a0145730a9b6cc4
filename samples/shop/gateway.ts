import { setTimeout as sleep } from 'node:timers/promises';
import type { HandlerContext } from 'typeorm-outbox';
import type { Card } from './contracts.js';

/** Stands in for a payment provider. A real one would also be given the message's id, as its idempotency key. */
export async function charge(card: Card, { attempt, signal }: HandlerContext): Promise<void> {
  if (card === 'bank-down') throw new Error('The bank does not answer');
  if (card === 'hangs-once' && attempt === 1) await sleep(3_600_000, undefined, { signal });
}
