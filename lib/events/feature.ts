import type { AdminExtension } from '../admin/extension';
import type { Outbox } from '../enqueue/writer';
import type { StorageExtension } from '../storage/extensions';
import { flag } from '../storage/sql';
import type { FeatureServices, WorkerExtension } from '../worker/extension';
import { cancelEvents } from './admin';
import { warnOfConflicts } from './handler-conflicts';
import { eventPurge, forgetErasedEvents } from './retention';
import { Subscriber, subscriptionsIn } from './subscriber';
import { EVENT_TABLES } from './tables';

const storage: StorageExtension = {
  tables: EVENT_TABLES,
  onChanges: forgetErasedEvents,
  // An event is not purged until a worker has checked it, since a subscription may have missed it.
  canPurge: (sql, id) =>
    `coalesce((SELECT ${flag(`e.checked = '1'`)} FROM ${sql.lookup('event', 'e', 'candidates')} WHERE e.id = ${id}), 1) = 1`,
  // No handler takes an event itself, so a cancelled event that was retried would wait for ever.
  canRetry: (sql, id) => `(SELECT e.id FROM ${sql.lookup('event', 'e', 'candidates')} WHERE e.id = ${id}) IS NULL`,
};

function worker(services: FeatureServices): WorkerExtension {
  const subscriptions = subscriptionsIn(services.registry);
  const subscriber = subscriptions.length > 0 ? new Subscriber(services, subscriptions) : undefined;
  return {
    prepare: async () => subscriber?.storeSubscriptions(),
    onRegistered: () => warnOfConflicts(services),
    tasks: [...(subscriber?.tasks ?? []), eventPurge(services)],
    hooks: subscriber?.hooks,
  };
}

function admin(outbox: Outbox): AdminExtension {
  return { cancelSkipped: (ids) => cancelEvents(outbox, ids) };
}

/** Events, which are copied to a message for each subscription. */
export const events = { storage, worker, admin };
