import { defineMessage, type PayloadOf } from 'typeorm-outbox';
import { z } from 'zod';

export const streams = ['relay'];

/** The RabbitMQ queue that the events end up in. */
export const QUEUE = 'account-events';

export const AccountCredited = defineMessage('account.credited', {
  schema: z.object({ account: z.string(), balance: z.int() }),
  stream: 'relay',
  timeout: '30s',
  // An outage spends attempts, so the budget must outlast one: this is about a quarter of an hour.
  retry: { maxAttempts: 500, backoff: 'exponential', baseDelay: '250ms', maxDelay: '2s' },
  // If an event does end Failed, the account's later events wait for an operator rather than overtake it.
  blockKeyOnFailure: true,
});
export type AccountCredited = PayloadOf<typeof AccountCredited>;
