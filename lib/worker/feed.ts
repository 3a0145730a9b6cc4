import type { Route } from '../handlers/registry';
import type { ConsumerSettings } from '../support/settings';
import { clearTimeout, now, setTimeout } from '../support/timers';
import { Batcher } from './batcher';
import type { Claim } from './claim';
import { Claimer, type Haul } from './claimer';
import type { Gate, Gatekeeper } from './feature';
import type { Runtime } from './runtime';
import type { Allowance, Source } from './slots';

/** What a claim has brought, as the claims of each run. */
export interface Runs extends Omit<Haul, 'claims'> {
  readonly runs: readonly (readonly Claim[])[];
  /** Those of them that are to be given back at once. */
  readonly surplus?: ReadonlySet<readonly Claim[]>;
}

/** Divides a consumer's routes: each batch handler by itself, the routes of each gatekeeper, and all the rest. */
export function feedsOf(
  runtime: Runtime,
  stream: string,
  settings: ConsumerSettings,
  gatekeepers: ReadonlyMap<Route, Gatekeeper>,
  wake: (feed: Feed) => void,
): Feed[] {
  const sets = new Map<unknown, Route[]>();
  for (const route of runtime.registry.routes.values()) {
    const key = route.batch ? route : gatekeepers.get(route);
    if (sets.has(key)) sets.get(key)!.push(route);
    else sets.set(key, [route]);
  }
  return [...sets.values()].map(
    (routes) => new Feed(runtime, stream, settings, routes, gatekeepers.get(routes[0]!)?.(stream, routes), wake),
  );
}

/** The routes of a stream that one statement claims. */
export class Feed implements Source {
  readonly isDirect: boolean;
  readonly hasTransactions: boolean;
  /** By `now()`. */
  claimedAt = 0;
  resumesAt: number | undefined;
  private readonly claimer: Claimer;
  private readonly batcher: Batcher | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** Whether its gate is partway through a search of several claims, and whether news has come since that began. */
  private isSearching = false;
  private hasNews = false;

  constructor(
    private readonly runtime: Runtime,
    stream: string,
    { maxConcurrentHandlers, prefetch }: ConsumerSettings,
    readonly routes: readonly Route[],
    private readonly gate: Gate | undefined,
    private readonly wake: (feed: Feed) => void,
  ) {
    const { batch } = routes[0]!;
    this.isDirect = batch !== undefined || gate !== undefined;
    this.hasTransactions = routes.some(({ transactional }) => transactional);
    const size = batch ? maxConcurrentHandlers * batch.size : maxConcurrentHandlers + (gate ? 0 : prefetch);
    this.claimer = new Claimer(runtime, stream, size, () => wake(this), gate);
    this.batcher = batch && new Batcher(runtime, stream, routes[0]!, this.claimer);
  }

  async claim(allowance: Allowance, isDraining: boolean): Promise<Runs> {
    this.claimedAt = now();
    clearTimeout(this.timer);
    this.hasNews &&= this.isSearching;
    const haul = await (this.batcher
      ? this.batcher.claim(allowance.limit, isDraining)
      : this.claimer.claim(allowance, isDraining));
    const { retryIn = Infinity } = haul;
    this.resumesAt = haul.resumesAt;
    // A poll comes before anything later, and sets the timer then.
    if (retryIn <= 2 * this.runtime.settings.pollInterval) this.timer = setTimeout(() => this.wake(this), retryIn);
    // The kind of array that `map` gives changes once V8 has compiled it, and all that reads it is then compiled again.
    const runs = 'runs' in haul ? haul.runs : Array.from(haul.claims, (claim) => [claim]);
    // What is new may lie in the part that had already been searched.
    const more = haul.more || (this.isSearching && this.hasNews);
    this.isSearching = this.gate !== undefined && haul.more && runs.length === 0;
    return { ...haul, runs, more };
  }

  /** There may be work that it has not seen. */
  onNews(): void {
    this.hasNews = true;
  }

  resetCursor(): void {
    this.claimer.cursor.reset();
  }

  /** Call it when no claim is under way. It never rejects. */
  async close(): Promise<void> {
    clearTimeout(this.timer);
    await Promise.all([this.claimer.abandonUnanswered().catch(() => undefined), this.gate?.close()]);
  }
}
