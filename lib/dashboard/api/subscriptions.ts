import { z } from 'zod';
import type { Admin } from '../../index';
import { HttpError } from '../http';
import type { SubscriptionActions, SubscriptionAnswers } from '../protocol';
import { flag, text, type Endpoints } from './input';

const byType = z.strictObject({ type: z.string() });

export function subscriptionQueries(admin: Admin): Endpoints<SubscriptionAnswers> {
  return {
    async subscriptions() {
      const subscriptions = await admin.subscriptions.list();
      const depth = await admin.depth();
      return subscriptions.map((subscription) => {
        // A subscription that has moved to another stream may still have messages in the old one, so it can have
        // several rows.
        const rows = depth.filter(({ type }) => type === subscription.type);
        return {
          ...subscription,
          waiting: rows.reduce((sum, { due, delayed, parked }) => sum + due + delayed + parked, 0),
          inProgress: rows.reduce((sum, { inProgress }) => sum + inProgress, 0),
          lag: Math.max(0, ...rows.map(({ lag }) => lag)),
        };
      });
    },
  };
}

export function subscriptionActions({ subscriptions }: Admin): Endpoints<SubscriptionActions> {
  return {
    replaySubscription(input) {
      const { type, since } = byType.extend({ since: text }).parse(input);
      return subscriptions.replay(type, { since });
    },
    async removeSubscription(input) {
      const { type, cancel } = byType.extend({ cancel: flag }).parse(input);
      // With `cancel`, the call succeeds even if someone else removed the subscription first: it has still cancelled
      // the messages.
      if ((await subscriptions.remove(type, { cancel })) || cancel) return true;
      throw new HttpError(404, 'The subscription no longer exists.');
    },
  };
}
