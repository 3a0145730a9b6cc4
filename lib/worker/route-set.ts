import type { Route } from '../handlers/registry';
import type { ConsumerSettings } from '../support/settings';
import { clearTimeout, now, setTimeout } from '../support/timers';
import { BatchClaimer, type ClaimedRuns } from './batch-claimer';
import { Claimer, type ClaimerServices, type ClaimLimits } from './claimer';
import type { Gate, GateFactory } from './extension';
import type { HostLimits } from './requirements';

type RouteSetServices = ClaimerServices & { readonly limits: HostLimits };
import type { ClaimSource } from './slots';

/** Divides a consumer's routes into sets: each batch handler by itself, the routes of each gate, and all the rest. */
export function routeSetsOf(
  services: RouteSetServices,
  stream: string,
  settings: ConsumerSettings,
  gates: ReadonlyMap<Route, GateFactory>,
  wake: (set: RouteSet) => void,
): RouteSet[] {
  const sets = new Map<unknown, Route[]>();
  for (const route of services.registry.routes.values()) {
    const key = route.batch ? route : gates.get(route);
    sets.set(key, [...(sets.get(key) ?? []), route]);
  }
  return [...sets.values()].map(
    (routes) => new RouteSet(services, stream, settings, routes, gates.get(routes[0]!)?.(stream, routes), wake),
  );
}

/** The routes of a stream that are claimed together, by one statement or through one gate. */
export class RouteSet implements ClaimSource {
  readonly isOnDemand: boolean;
  readonly hasTransactions: boolean;
  /** When its last claim began, by `now()`. */
  claimedAt = 0;
  /** By the database's clock, when the work that its gate holds back may start. */
  resumesAt: number | undefined;
  private readonly claimer: Claimer;
  private readonly batchClaimer: BatchClaimer | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** Whether its gate is part-way through a search for work that takes several claims. */
  private isSearching = false;
  /** Whether work may have arrived since that search began. It may lie in the part that has already been searched. */
  private hasNewWork = false;

  constructor(
    private readonly services: RouteSetServices,
    stream: string,
    { maxConcurrentHandlers, prefetch }: ConsumerSettings,
    readonly routes: readonly Route[],
    private readonly gate: Gate | undefined,
    /** Asks the consumer to claim for this set. */
    private readonly wake: (set: RouteSet) => void,
  ) {
    const { batch } = routes[0]!;
    this.isOnDemand = services.limits.ofRoute(routes[0]!).isOnDemand;
    this.hasTransactions = routes.some(({ transactional }) => transactional);
    const maxHeld = batch ? maxConcurrentHandlers * batch.size : maxConcurrentHandlers + (gate ? 0 : prefetch);
    this.claimer = new Claimer(services, stream, maxHeld, () => wake(this), gate);
    this.batchClaimer = batch && new BatchClaimer(services, stream, routes[0]!, this.claimer);
  }

  async claim(limits: ClaimLimits, isDraining: boolean): Promise<ClaimedRuns> {
    this.claimedAt = now();
    clearTimeout(this.timer);
    if (!this.isSearching) this.hasNewWork = false;
    const claimed = await (this.batchClaimer?.claim(limits.limit, isDraining) ?? this.claimSingly(limits, isDraining));
    const { retryIn = Infinity } = claimed;
    this.resumesAt = claimed.resumesAt;
    // A longer wait needs no timer yet. A poll will come first, and its claim sets the timer then.
    if (retryIn <= 2 * this.services.settings.pollInterval) this.timer = setTimeout(() => this.wake(this), retryIn);
    const more = claimed.more || (this.isSearching && this.hasNewWork);
    this.isSearching = this.gate !== undefined && claimed.more && claimed.runs.length === 0;
    return { ...claimed, more };
  }

  /** Work may have arrived that no claim of this set has seen. */
  onNewWork(): void {
    this.hasNewWork = true;
  }

  resetCursor(): void {
    this.claimer.cursor.reset();
  }

  /** Call it when no claim is under way. It never rejects. */
  async close(): Promise<void> {
    clearTimeout(this.timer);
    await Promise.all([this.claimer.abandonUnanswered().catch(() => undefined), this.gate?.close()]);
  }

  private async claimSingly(limits: ClaimLimits, isDraining: boolean): Promise<ClaimedRuns> {
    const { claims, ...batch } = await this.claimer.claim(limits, isDraining);
    return { ...batch, runs: claims.map((claim) => [claim]) };
  }
}
