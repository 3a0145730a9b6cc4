import { ValidationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import type { AdminSubscriptions } from '../contracts/subscriptions';
import type { Outbox } from '../enqueue/writer';
import type { StoredSubscription } from '../storage/dialect';
import { instant, name } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';
import { liveWorkers } from '../worker/details';
import { Ledger } from './ledger';
import { readSubscriptions, removeSubscription } from './subscriptions';

const replayOptions = optionsObject({ since: instant.optional() });

function checkType(type: string): void {
  parseOrThrow(name(LIMITS.typeName), type, 'The type of a subscription', ValidationError);
}

export function adminSubscriptions({ store: { connections }, announcer }: Outbox): AdminSubscriptions {
  const stored = (): Promise<StoredSubscription[]> => readSubscriptions(connections.in('autocommit'));
  return {
    async list() {
      const subscriptions = await stored();
      const workers = await liveWorkers(connections.in('autocommit'));
      return subscriptions.map(({ event, name, type, stream }) => {
        const live = workers.some(({ types, consumers }) => types.includes(type) && Object.hasOwn(consumers, stream));
        return { event, name, type, stream, live };
      });
    },

    async remove(type) {
      checkType(type);
      return removeSubscription(connections, type);
    },

    async replay(type, options = {}) {
      checkType(type);
      const { since } = parseOrThrow(replayOptions, options, 'Bad options of replay', ValidationError);
      const subscription = (await stored()).find((candidate) => candidate.type === type);
      if (!subscription) {
        throw new ValidationError(
          `There is no subscription of the type ${quote(type)}. One is stored, as 'event/name', when its first worker starts.`,
        );
      }
      const ledger = new Ledger(connections, (streams) => announcer.announce(streams));
      return ledger.replay(subscription, since === undefined ? undefined : Date.parse(since));
    },
  };
}
