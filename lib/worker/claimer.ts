import { randomUUID } from 'node:crypto';
import type { Route } from '../handlers/registry';
import { RetryPolicies } from '../handlers/retry-policies';
import { countCrashes } from '../storage/crashes';
import type { ClaimedMessage } from '../storage/records';
import { abandon } from '../storage/recover';
import { CRASHES_BEFORE_ISOLATION, type Claim } from './claim';
import { ClaimCursor } from './claim-cursor';
import type { Gate, GatedClaim } from './extension';
import { hasSharedState, type OlderWorkers } from './older-workers';
import type { WorkerServices } from './services';

/** The characters of payload that one consumer holds ahead of its handlers. Longer payloads are read as they start. */
export const BUFFER_LENGTH = 32 * 1024 * 1024;

export type ClaimerServices = Pick<WorkerServices, 'workerStore' | 'registry' | 'settings'> & {
  readonly olderWorkers: OlderWorkers;
};

/** The most that one claim may take. */
export interface ClaimLimits {
  /** The routes to claim, and the most of each. */
  readonly routes: readonly { readonly route: Route; readonly limit: number }[];
  /** The most in all. */
  readonly limit: number;
  /** How many are sure to start at once, because all that they need has been set aside. A crash counts against those. */
  readonly charged: number;
}

/** What one claim has brought. */
export interface ClaimBatch extends Pick<GatedClaim, 'retryIn' | 'resumesAt'> {
  readonly claims: Claim[];
  readonly paused: boolean;
  /** Whether another claim may find more at once. */
  readonly more: boolean;
}

/** Sends the claims for some routes of a stream, one at a time, and turns the rows that they take into `Claim`s. */
export class Claimer {
  readonly cursor = new ClaimCursor();
  private readonly policies: RetryPolicies;
  private readonly inlineLength: number;
  /** The token of a claim that may have committed although its answer never came. */
  private unanswered: string | undefined;
  private isDroppingKeys = false;

  constructor(
    private readonly services: ClaimerServices,
    private readonly stream: string,
    /** The most messages that the consumer holds of these routes, which share {@link BUFFER_LENGTH}. */
    maxHeld: number,
    private readonly onKeyDropped: () => void,
    private readonly gate?: Gate,
  ) {
    this.policies = new RetryPolicies(services.settings);
    this.inlineLength = Math.floor(BUFFER_LENGTH / maxHeld);
  }

  async claim({ routes: allowed, limit, charged }: ClaimLimits, isDraining: boolean): Promise<ClaimBatch> {
    const { stream, inlineLength, gate } = this;
    const { workerStore, olderWorkers } = this.services;
    if (this.unanswered) await this.abandonUnanswered();
    const mayBeLeftToOthers = allowed.some(({ route }) => hasSharedState(route));
    const routes = mayBeLeftToOthers ? await olderWorkers.claimable(stream, allowed) : allowed;
    if (routes.length === 0) return { claims: [], paused: (await workerStore.serveNudges(stream)).paused, more: false };

    const token = randomUUID();
    const onDoubt = (isInDoubt: boolean): void => {
      this.unanswered = isInDoubt ? token : undefined;
    };
    const cursor = this.cursor.next();
    const types = routes.map(({ route, limit }) => ({ name: route.definition.name, limit }));
    const request = { stream, types, limit, charged, token, inlineLength, cursor, onDoubt };
    const result: GatedClaim = await (gate ? gate.claim(request, isDraining) : workerStore.claim(request));
    this.unanswered = undefined;

    const isFull = result.messages.length >= limit;
    if (isFull && !gate) this.cursor.advance(result);
    else this.cursor.reset();
    if (result.contended.length > 0) void this.dropKeys(result.contended);
    const isolated = result.messages.some(mayBeIsolated) ? await this.findIsolated(result.messages) : undefined;
    return {
      claims: this.toClaims(result, token, isolated),
      paused: result.paused,
      retryIn: result.retryIn,
      resumesAt: result.resumesAt,
      // A claim from a cursor has not seen what lies before the cursor, however little it has found.
      more: isFull || result.more || cursor !== undefined,
    };
  }

  /** Gives back what an unanswered claim has taken. Those messages never ran, so they should not wait out a lease. */
  async abandonUnanswered(): Promise<void> {
    if (this.unanswered) await abandon(this.services.workerStore.connections, this.unanswered);
    this.unanswered = undefined;
  }

  private toClaims({ messages, permits }: GatedClaim, token: string, isolated: Set<string> | undefined): Claim[] {
    return messages.map((row) => {
      const route = this.services.registry.routes.get(row.type)!;
      return {
        id: row.id,
        token,
        row: row.recovered ? withoutContent(row) : row,
        route,
        stream: this.stream,
        retry: this.policies.policy(route, row.retry),
        isIsolated: isolated?.has(row.id) ?? false,
        permit: permits?.get(row.id),
      };
    });
  }

  /**
   * The ids of the messages that must run alone. They are claimed by now, so a failure to count their crashes must not
   * lose them. Every message that might need isolation then gets it.
   */
  private async findIsolated(rows: readonly ClaimedMessage[]): Promise<Set<string>> {
    const connection = this.services.workerStore.connections.in('autocommit');
    const candidates = rows.filter(mayBeIsolated);
    const crashes = await countCrashes(connection, candidates).catch(() => undefined);
    const ids = candidates.map(({ id }) => id);
    return new Set(crashes ? ids.filter((id) => crashes.get(id)! >= CRASHES_BEFORE_ISOLATION) : ids);
  }

  /** Frees messages that no claim can take, because callers that enqueue with their `key` keep them locked in turn. */
  private async dropKeys(ids: readonly string[]): Promise<void> {
    if (this.isDroppingKeys) return;
    this.isDroppingKeys = true;
    try {
      for (const id of ids) if (await this.services.workerStore.dropKey(id)) this.onKeyDropped();
    } catch {
      // The next claim finds the messages again, and reports whatever is wrong with the database.
    }
    this.isDroppingKeys = false;
  }
}

function mayBeIsolated({ recovered, attempts }: ClaimedMessage): boolean {
  return recovered && attempts > CRASHES_BEFORE_ISOLATION;
}

/** Any number of suspects may have to wait for the quarantine, so their content is dropped and read again at the start. */
function withoutContent(row: ClaimedMessage): ClaimedMessage {
  return { ...row, payload: null, metadata: null, extras: null, deferred: true };
}
