import type { StoredSubscription } from '../storage/connection';
import type { WorkerDialect } from '../storage/dialect';
import { pausedStreams } from '../storage/streams';
import { DeadlineError } from '../support/waiting';
import { liveWorkers, takes, type LiveWorker } from '../worker/details';
import type { FeatureServices } from '../worker/extension';
import { moveStranded, streamsWithWork } from './stranded';
import { readSubscriptions, requestSubscription, storeSubscription, updateSubscription } from './subscriptions';

/**
 * Keeps the deliveries of a worker's subscriptions where a live worker takes them. During a deploy, workers may disagree
 * on a subscription's stream and priority. The one that started last decides, for as long as it lives. So if an old
 * worker restarts and then stops, or the new ones are rolled back, the choice returns to a worker that is left.
 */
export class Placement {
  constructor(
    private readonly services: Pick<FeatureServices, 'connections' | 'settings' | 'instanceId' | 'announce'>,
    private readonly declared: readonly StoredSubscription[],
  ) {}

  /** Stores what a starting worker declares. `beforeNew` runs first if any of it is new. */
  async declare(beforeNew: () => Promise<void>): Promise<void> {
    const { connections } = this.services;
    const stored = await this.readStored();
    const fresh = this.declared.filter(({ type }) => !stored.has(type));
    if (fresh.length > 0) await beforeNew();
    // Each refusal takes a whole lock timeout, so after the first the rest are requested at once.
    let isFree = true;
    for (const subscription of fresh) {
      isFree &&= await unlessLocked(this.services.connections, storeSubscription(connections, subscription));
      if (!isFree) await requestSubscription(connections, subscription);
    }
    for (const subscription of this.declared) {
      const before = stored.get(subscription.type);
      if (before) await this.update(before, subscription);
    }
  }

  /**
   * For each subscription that this worker decides on, restores its own choice, and fetches the deliveries that wait
   * where no live worker would take them. Resolves with whether it moved any, in which case more may be left.
   */
  async review(): Promise<boolean> {
    const { connections, settings, instanceId } = this.services;
    const stored = await this.readStored();
    const workers = await liveWorkers(connections.in('autocommit'));
    const others = workers.filter((worker) => worker.instanceId !== instanceId);
    // A worker is not listed until its first heartbeat, and is the newest until then.
    const startedAt = workers.findLast((worker) => worker.instanceId === instanceId)?.startedAt ?? Infinity;
    // A worker of an older schema version reviews nothing, so the choice cannot be left to it.
    const newer = others.filter((other) => other.startedAt > startedAt && other.schemaVersion !== undefined);

    const own: StoredSubscription[] = [];
    for (const subscription of this.declared) {
      const { type, stream } = subscription;
      const before = stored.get(type);
      if (!before || !Object.hasOwn(settings.consumers, stream)) continue;
      if (newer.some((other) => takes(other, type, stream) || takes(other, type, before.stream))) continue;
      await this.update(before, subscription);
      own.push(subscription);
    }
    return own.length > 0 && this.fetchStranded(own, others);
  }

  private async fetchStranded(own: readonly StoredSubscription[], others: readonly LiveWorker[]): Promise<boolean> {
    const { connections, settings, announce } = this.services;
    const connection = connections.in('autocommit');
    const foreign = (await streamsWithWork(connection)).filter((stream) => !Object.hasOwn(settings.consumers, stream));
    const paused = foreign.length > 0 ? await pausedStreams(connection) : [];
    let hasMoved = false;
    for (const from of foreign.filter((stream) => !paused.includes(stream))) {
      const stranded = own.filter(({ type }) => !others.some((other) => takes(other, type, from)));
      const isConsumed = others.some(({ consumers }) => Object.hasOwn(consumers, from));
      // The subscriptions of one subscriber share ordering keys, so they move together.
      for (const to of new Set(stranded.map(({ stream }) => stream))) {
        const types = stranded.flatMap(({ type, stream }) => (stream === to ? type : []));
        if ((await moveStranded(connections, { types, from, to, isConsumed })) === 0) continue;
        announce([from, to]);
        hasMoved = true;
      }
    }
    return hasMoved;
  }

  /** If a publisher holds the row, a later review tries again. */
  private async update(before: StoredSubscription, wanted: StoredSubscription): Promise<void> {
    if (before.stream === wanted.stream && before.priority === wanted.priority) return;
    const { connections, settings } = this.services;
    const isDone = await unlessLocked(this.services.connections, updateSubscription(connections, wanted));
    if (!isDone || before.stream === wanted.stream) return;
    settings.logger.warn(
      `The subscription '${wanted.type}' has moved from the stream '${before.stream}' to '${wanted.stream}'. ` +
        `Its waiting messages follow once no live worker handles it in '${before.stream}'.`,
    );
  }

  private async readStored(): Promise<Map<string, StoredSubscription>> {
    const rows = await readSubscriptions(this.services.connections.in('autocommit'));
    return new Map(rows.map((row) => [row.type, row]));
  }
}

/** Resolves with false if the work gave up waiting for a lock, which an application's transaction may hold for long. */
export async function unlessLocked(connections: WorkerDialect, work: Promise<unknown>): Promise<boolean> {
  try {
    await work;
    return true;
  } catch (error) {
    if (connections.isLockTimeout(error) || error instanceof DeadlineError) return false;
    throw error;
  }
}
