import { randomUUID } from 'node:crypto';
import { RetryPolicies } from '../handlers/retry-policies';
import type { ClaimedMessage, ClaimResult } from '../storage/records';
import { CRASHES_BEFORE_ISOLATION, type Claim } from './claim';
import { ClaimCursor } from './claim-cursor';
import type { Gate, Gated } from './feature';
import { hasSharedState } from './older-workers';
import type { Runtime } from './runtime';
import type { Allowance } from './slots';

/** The characters of payload that one consumer holds ahead of its handlers. Longer payloads are read as they start. */
export const BUFFER_LENGTH = 32 * 1024 * 1024;

export interface Haul extends Pick<Gated, 'retryIn' | 'resumesAt'> {
  readonly claims: Claim[];
  readonly paused: boolean;
  /** Whether another claim may find more at once. */
  readonly more: boolean;
}

/** Makes the claims of one stream against the store. */
export class Claimer {
  readonly cursor = new ClaimCursor();
  private readonly policies: RetryPolicies;
  private readonly inlineLength: number;
  /** The token of a claim that may have been committed although its answer never came. */
  private unanswered: string | undefined;
  private isDroppingKeys = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly stream: string,
    size: number,
    private readonly onKeyDropped: () => void,
    private readonly gate?: Gate,
  ) {
    this.policies = new RetryPolicies(runtime.settings);
    this.inlineLength = Math.floor(BUFFER_LENGTH / size);
  }

  async claim(
    { routes: allowed, limit, charged }: Pick<Allowance, 'routes' | 'limit' | 'charged'>,
    isDraining: boolean,
  ): Promise<Haul> {
    const { stream, inlineLength, gate } = this;
    const { workerStore, registry, olderWorkers } = this.runtime;
    if (this.unanswered) await this.abandonUnanswered();
    const mayBeLeft = allowed.some(({ route }) => hasSharedState(route));
    const routes = mayBeLeft ? await olderWorkers.claimable(stream, allowed) : allowed;
    if (routes.length === 0) return { claims: [], paused: (await workerStore.serveNudges(stream)).paused, more: false };
    const token = randomUUID();
    const onDoubt = (isInDoubt: boolean): void => void (this.unanswered = isInDoubt ? token : undefined);
    const cursor = this.cursor.next();
    const types = routes.map(({ route, limit }) => ({ name: route.definition.name, limit }));
    const request = { stream, types, limit, charged, token, inlineLength, cursor, onDoubt };
    const result: Gated = await (gate ? gate.claim(request, isDraining) : workerStore.claim(request));
    this.unanswered = undefined;

    const isFull = result.messages.length >= limit;
    if (isFull && !gate) this.cursor.advance(result);
    else this.cursor.reset();
    if (result.contended.length > 0) void this.dropKeys(result);
    const isolated = result.messages.some(mayBeIsolated) ? await this.findIsolated(result.messages) : undefined;
    const claims = result.messages.map((row): Claim => {
      const route = registry.routes.get(row.type)!;
      const retry = this.policies.policy(route, row.retry);
      return {
        id: row.id,
        token,
        row: row.recovered ? withoutContent(row) : row,
        route,
        stream,
        retry,
        isIsolated: isolated?.has(row.id) ?? false,
        pass: result.passes?.get(row.id),
      };
    });
    const { paused, retryIn, resumesAt } = result;
    // A short claim from a cursor says nothing of what lies behind it.
    return { claims, paused, retryIn, resumesAt, more: isFull || result.more || cursor !== undefined };
  }

  /** Its messages never ran, so they should neither wait out a lease nor lose an attempt. */
  async abandonUnanswered(): Promise<void> {
    if (this.unanswered) await this.runtime.workerStore.abandon(this.unanswered);
    this.unanswered = undefined;
  }

  /** The claims are ours by now, so a failure here must not lose them. All that may need isolation then get it. */
  private async findIsolated(rows: readonly ClaimedMessage[]): Promise<Set<string>> {
    const candidates = rows.filter(mayBeIsolated);
    const crashes = await this.runtime.workerStore.countCrashes(candidates).catch(() => undefined);
    const ids = candidates.map(({ id }) => id);
    return new Set(crashes ? ids.filter((id) => crashes.get(id)! >= CRASHES_BEFORE_ISOLATION) : ids);
  }

  private async dropKeys({ contended }: ClaimResult): Promise<void> {
    if (this.isDroppingKeys) return;
    this.isDroppingKeys = true;
    try {
      for (const id of contended) if (await this.runtime.workerStore.dropKey(id)) this.onKeyDropped();
    } catch {
      // The next claim finds them again, and reports whatever is wrong with the database.
    }
    this.isDroppingKeys = false;
  }
}

function mayBeIsolated({ recovered, attempts }: ClaimedMessage): boolean {
  return recovered && attempts > CRASHES_BEFORE_ISOLATION;
}

/** Any number of suspects may have to wait, so each has its content read again when it starts. */
function withoutContent(row: ClaimedMessage): ClaimedMessage {
  return { ...row, payload: null, metadata: null, extras: null, deferred: true };
}
