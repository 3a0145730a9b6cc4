import type { StoredSubscription } from '../storage/connection';
import type { WorkerDialect } from '../storage/dialect';
import { pausedStreams } from '../storage/streams';
import { DeadlineError } from '../support/waiting';
import { liveWorkers, takes, type LiveWorker } from '../worker/details';
import type { FeatureServices } from '../worker/extension';
import { moveStranded, streamsWithWork } from './stranded';
import { readSubscriptions, requestSubscription, storeSubscription, updateSubscription } from './subscriptions';

/**
 * Keeps the deliveries of a worker's subscriptions in a stream where a live worker handles them. During a deploy,
 * workers may disagree on a subscription's stream and priority. The worker that started last decides, for as long as it
 * lives. So if an old worker restarts and then stops, or the new workers are rolled back, the choice returns to a
 * worker that is left.
 */
export class Placement {
  constructor(
    private readonly services: Pick<FeatureServices, 'connections' | 'settings' | 'instanceId' | 'announce'>,
    private readonly declared: readonly StoredSubscription[],
  ) {}

  /** Stores the subscriptions that a starting worker declares. If any of them is new, `beforeNew` runs first. */
  async declare(beforeNew: () => Promise<void>): Promise<void> {
    const { connections } = this.services;
    const stored = await this.readStored();
    const fresh = this.declared.filter(({ type }) => !stored.has(type));
    if (fresh.length > 0) await beforeNew();
    // Each store that finds the table locked costs a whole lock timeout. So after the first, the rest are only
    // requested.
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
   * For each subscription that this worker decides on, stores the worker's own stream and priority again, and moves the
   * deliveries that wait where no live worker would handle them. Resolves with whether it moved any, in which case more
   * may be left.
   */
  async review(): Promise<boolean> {
    const { connections, settings, instanceId } = this.services;
    const stored = await this.readStored();
    const workers = await liveWorkers(connections.in('autocommit'));
    const others = workers.filter((worker) => worker.instanceId !== instanceId);
    // This worker is not listed until its first heartbeat, and counts as the newest until then.
    const startedAt = workers.findLast((worker) => worker.instanceId === instanceId)?.startedAt ?? Infinity;
    // A worker of an older schema version makes no reviews, so the choice cannot be left to such a worker.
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

  /**
   * Changes a stored subscription's stream and priority. If a publisher has locked the row, a later review tries again.
   */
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
