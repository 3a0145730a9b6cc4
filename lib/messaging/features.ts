// The one place that names the features. To add a feature, give it a folder and a line in `FEATURES`.
import type { AdminExtension } from '../admin/extension';
import type { Outbox } from '../enqueue/writer';
import { events } from '../events/feature';
import type { Registry } from '../handlers/registry';
import { results, schedules } from '../jobs/feature';
import { extendStorage, type StorageExtension } from '../storage/extensions';
import { tallies } from '../tallies/feature';
import { throttles } from '../throttles/feature';
import type { FeatureServices, WorkerExtension } from '../worker/extension';
import { workflows } from '../workflows/feature';

/** The ways in which a feature takes part in a host. */
export interface Feature {
  /** Its tables, and what it does when messages change. */
  readonly storage: StorageExtension;
  /** Throws if the host's handlers use the feature in a way that cannot work. */
  checkHandlers?(registry: Registry): void;
  /** What it does in a worker. This is called at each start. */
  worker?(services: FeatureServices): WorkerExtension;
  /** What it adds to the queries and actions of operators. */
  admin?(outbox: Outbox): AdminExtension;
}

/**
 * The order matters. A later feature's hooks wrap those of an earlier feature, and its fields in `admin.get` replace
 * the earlier ones. So `results` comes after `workflows`, whose hook produces the result to store.
 */
export const FEATURES: readonly Feature[] = [events, schedules, throttles, workflows, results, tallies];

for (const { storage } of FEATURES) extendStorage(storage);
