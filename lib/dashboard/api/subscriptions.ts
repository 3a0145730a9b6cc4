import { z } from 'zod';
import type { Admin } from '../../index';
import { HttpError } from '../http';
import type { SubscriptionActions, SubscriptionAnswers } from '../protocol';
import { flag, text, type Endpoints } from './input';

const byType = z.strictObject({ type: z.string() });

export function subscriptionQueries(admin: Admin): Endpoints<SubscriptionAnswers> {
  return {
    async subscriptions() {
      const [subscriptions, depth] = [await admin.subscriptions.list(), await admin.depth()];
      return subscriptions.map((subscription) => {
        // One that has moved may still have messages in its old stream.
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
      // If someone else has removed it first, its messages have still been cancelled.
      if ((await subscriptions.remove(type, { cancel })) || cancel) return true;
      throw new HttpError(404, 'The subscription no longer exists.');
    },
  };
}
