import { z } from 'zod';
import { ValidationError } from '../contracts/errors';
import { LIMITS } from '../contracts/limits';
import type { CancelAllResult } from '../contracts/queue';
import type { AdminSubscriptions } from '../contracts/subscriptions';
import { Writer, type Outbox } from '../enqueue/writer';
import type { StoredSubscription } from '../storage/connection';
import { slices } from '../support/batch-queue';
import { instant, name, toMessageId } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { quote } from '../support/text';
import { liveWorkers, takes } from '../worker/details';
import { eventsAmong } from './cancel';
import { CatchUp } from './catch-up';
import { SEPARATOR } from './define-event';
import { writeEventCancel } from './queue';
import { readSubscriptions, removeSubscription } from './subscriptions';

const ID_BATCH = 1000;

const removeOptions = optionsObject({ cancel: z.boolean().default(false) });
const replayOptions = optionsObject({ since: instant.optional() });

function checkType(type: string): void {
  parseOrThrow(name(LIMITS.typeName), type, 'The type of a subscription', ValidationError);
}

/** Makes `admin.subscriptions`. `cancelType` cancels the messages of a type that wait, run or block an ordering key. */
export function adminSubscriptions(
  { store: { connections }, announcer }: Outbox,
  cancelType: (type: string) => Promise<unknown>,
): AdminSubscriptions {
  const stored = (): Promise<StoredSubscription[]> => readSubscriptions(connections.in('autocommit'));
  return {
    async list() {
      const subscriptions = await stored();
      const workers = await liveWorkers(connections.in('autocommit'));
      return subscriptions.map(({ event, name, type, stream }) => {
        const live = workers.some((worker) => takes(worker, type, stream));
        return { event, name, type, stream, live };
      });
    },

    async remove(type, options = {}) {
      checkType(type);
      const { cancel } = parseOrThrow(removeOptions, options, 'Bad options of remove', ValidationError);
      if (cancel && !type.includes(SEPARATOR)) {
        throw new ValidationError(
          `The type of a subscription has the form 'event/name', which ${quote(type)} has not.`,
        );
      }
      const hasExisted = await removeSubscription(connections, type);
      if (cancel) await cancelType(type);
      return hasExisted;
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
      const catchUp = new CatchUp(connections, (streams) => announcer.announce(streams));
      return catchUp.replay(subscription, since === undefined ? undefined : Date.parse(since));
    },
  };
}

/** Cancels, for an operator, the events among these ids. Each event counts once, however many deliveries it has. */
export async function cancelEvents(outbox: Outbox, given: readonly string[]): Promise<CancelAllResult> {
  const result = { cancelled: 0, requested: 0 };
  const writer = new Writer(outbox, 'autocommit');
  const ids = new Set(given.flatMap((id) => toMessageId(id) ?? []));
  const events = [];
  for (const batch of slices([...ids], ID_BATCH))
    events.push(...(await eventsAmong(outbox.store.connections.in('autocommit'), batch)));
  // The newest event goes first, since cancelling an event lets the next deliveries of its ordering key run.
  for (const { id } of events.sort((a, b) => b.position - a.position)) {
    const status = await writeEventCancel(writer, id, false);
    if (status === 'cancelled' || status === 'requested') result[status]++;
  }
  return result;
}
