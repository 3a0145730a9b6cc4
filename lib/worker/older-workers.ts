import { ownDefinition, type Route } from '../handlers/registry';
import { SCHEMA_VERSION } from '../storage/schema-version';
import { quote } from '../support/text';
import { now } from '../support/timers';
import { liveWorkers, takes, type LiveWorker } from './details';
import type { WorkerServices } from './services';

/** Whether workers share stored state for this type, whose form and rules may change with a schema version. */
export function hasSharedState(route: Route): boolean {
  const definition = ownDefinition(route);
  return definition?.throttle !== undefined || definition?.isWorkflow === true;
}

/**
 * Keeps a deploy safe across schema versions. Two releases may not agree on how a throttle is counted or a workflow is
 * replayed. So this worker leaves such a type alone for as long as a live worker of an older version handles it.
 */
export class OlderWorkers {
  private workers: Promise<LiveWorker[]> | undefined;
  /** By `now()`, when to read the workers again. */
  private staleAt = 0;
  /** The types of which it has warned. */
  private readonly warnedOf = new Set<string>();

  constructor(private readonly services: Pick<WorkerServices, 'workerStore' | 'settings'>) {}

  /** Those of the routes that this worker may claim in a stream. */
  async claimable<T extends { readonly route: Route }>(stream: string, routes: readonly T[]): Promise<readonly T[]> {
    if (now() >= this.staleAt) this.workers = this.read();
    const workers = await this.workers!;
    return workers.length === 0 ? routes : routes.filter(({ route }) => !this.isLeftTo(workers, stream, route));
  }

  /** Reads the older workers. One can come back at any time, as in a rollback, so even "none" is not trusted for long. */
  private async read(): Promise<LiveWorker[]> {
    const { workerStore, settings } = this.services;
    this.staleAt = now() + settings.lease / 3;
    try {
      const all = await liveWorkers(workerStore.connections.in('autocommit'));
      const older = all.filter(({ schemaVersion = 0 }) => schemaVersion < SCHEMA_VERSION);
      if (older.length > 0) this.staleAt = Math.min(this.staleAt, now() + settings.pollInterval);
      return older;
    } catch (error) {
      this.staleAt = 0;
      throw error;
    }
  }

  private isLeftTo(workers: readonly LiveWorker[], stream: string, route: Route): boolean {
    if (!hasSharedState(route)) return false;
    const { name, stream: usualStream } = route.definition;
    const older = workers.find((worker) => takes(worker, name, stream) || takes(worker, name, usualStream));
    if (older && !this.warnedOf.has(name)) {
      this.warnedOf.add(name);
      this.services.settings.logger.warn(
        `'${name}' is left to the workers of an earlier release, such as ${quote(older.instanceId)}, until they have stopped.`,
      );
    }
    return older !== undefined;
  }
}
