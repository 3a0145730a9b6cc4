import type { AdminFeatures } from '../admin/admin';
import type { Outbox } from '../enqueue/writer';
import { adminSubscriptions, cancelEvents } from '../events/admin';
import { purgeEvents } from '../events/retention';
import { rivalWatch } from '../events/rivals';
import { subscriberFeature } from '../events/subscriber';
import { resultsFeature } from '../jobs/results';
import { ScheduleTicker } from '../jobs/schedule-ticker';
import { RemovalOrder } from '../storage/removal-order';
import { adminThrottles } from '../throttles/admin';
import { purgeMarks, throttleFeature } from '../throttles/feature';
import { readHeldBack } from '../throttles/held-back';
import type { Feature } from '../worker/feature';
import { createRetention } from '../worker/retention';
import { RunWriter } from '../worker/run-writer';
import type { Runtime } from '../worker/runtime';
import { createTallying } from '../worker/tallying';
import { readJobDetails } from '../workflows/details';
import { workflowFeature } from '../workflows/feature';
import { orphanPurge } from '../workflows/orphans';
import { reviewRetry } from '../workflows/retry-review';
import { signalByName } from '../workflows/signals';
import { erase } from './erase';

/** All that is built on a worker. */
export function featuresOf(runtime: Runtime): Feature[] {
  const writer = new RunWriter(runtime);
  const purges = {
    events: purgeEvents,
    'the counts of throttles': purgeMarks,
    'what deleted jobs have left': orphanPurge(),
  };
  return [
    subscriberFeature(runtime),
    { upkeep: [new ScheduleTicker(runtime)] },
    throttleFeature(runtime),
    workflowFeature(runtime, writer),
    resultsFeature(runtime, writer),
    { upkeep: [createRetention(runtime, purges), createTallying(runtime), rivalWatch(runtime)] },
  ];
}

/** What features add for operators. */
export function operatorsOf(outbox: Outbox): AdminFeatures {
  const { connections } = outbox.store;
  return {
    subscriptions: (cancelType) => adminSubscriptions(outbox, cancelType),
    cancelEvents: (ids) => cancelEvents(outbox, ids),
    throttles: adminThrottles(outbox),
    removalOrder: new RemovalOrder(connections.in('autocommit')),
    reviewRetry,
    erase: (filter, options) => erase(outbox, filter, options),
    signal: (id, name, payload) => signalByName(outbox, id, name, payload),
    jobDetails: (message) => readJobDetails(connections.in('autocommit'), message),
    heldBack: () => readHeldBack(connections.in('autocommit')),
  };
}
