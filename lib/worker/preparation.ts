import { exhaustedError } from '../lifecycle/recover';
import type { Completion } from '../lifecycle/verdict';
import type { HandlerTransaction } from '../storage/transaction';
import { now } from '../support/timers';
import { isExhausted, type Claim } from './claim';
import type { LeasedRun } from './leases';
import type { RunServices } from './run-services';

/** How long a message waits after its preparation has failed. */
const RETRY_DELAY_MS = 1000;

/** The operation under which a failed preparation is reported. */
export const PREPARATION = 'start a message';

/** How a preparation has ended. A completion says why the handlers must not be called. */
export type PreparationResult = 'started' | 'aborted' | 'lost' | Completion;

/**
 * The I/O that some runs need between their reservation and their handlers: reading a long payload, beginning a
 * transaction, renewing a lease, or charging a suspect. None of it spends an attempt, or counts towards the timeout.
 */
export class Preparation {
  /** The run's claims, with their content once that has been read. */
  claims: readonly Claim[];
  transaction: HandlerTransaction | undefined;
  /** Set by the run when it has been interrupted. The run still has to close the transaction, if one has begun. */
  isAborted = false;

  constructor(
    private readonly services: RunServices,
    private readonly leased: LeasedRun,
  ) {
    this.claims = leased.claims;
  }

  /** True for most runs, whose handlers can then be called without any await. */
  static isNeedless({ leases, store }: RunServices, run: LeasedRun): boolean {
    const isPlain = run.claims.every(({ row, route }) => !row.deferred && !route.transactional);
    return isPlain && !hasPermitExpired(run) && leases.mayStart(run) && !store.pool.isClosed();
  }

  /** Calls `start` in the same tick in which the lease is seen to hold, so that no stall can come between the two. */
  async run(start: () => void): Promise<PreparationResult> {
    const { settings, store, workerStore, leases, reporter } = this.services;
    try {
      if (store.pool.isClosed()) return { kind: 'released' };
      if (this.claims.some(({ row }) => row.deferred)) this.claims = await this.withContent();
      if (this.claims.every(isExhausted)) return { kind: 'exhausted', error: exhaustedError() };
      if (this.claims[0]!.route.transactional && !this.isAborted)
        this.transaction = await store.pool.begin({ queryTimeout: settings.queryTimeout, willAcknowledge: true });
      const uncharged = this.claims.filter(({ row }) => row.recovered);
      // Each await may take long, so everything is checked anew after it. After a freeze or an outage, another worker may
      // have run this message, and later messages of its ordering key too.
      while (!this.isAborted) {
        if (!leases.mayStart(this.leased)) await leases.renewSoon(this.leased);
        else if (hasPermitExpired(this.leased)) return { kind: 'released' };
        else if (uncharged.length === 0) {
          start();
          return 'started';
        } else if (!(await workerStore.charge(...uncharged.splice(0)))) return 'lost';
      }
      return 'aborted';
    } catch (error) {
      if (!this.isAborted) reporter.problem(PREPARATION, error);
      return { kind: 'released', delay: RETRY_DELAY_MS };
    }
  }

  private async withContent(): Promise<Claim[]> {
    const ids = this.claims.flatMap(({ id, row }) => (row.deferred ? id : []));
    const contents = await this.services.workerStore.readContents(ids);
    return this.claims.map((claim) =>
      contents.has(claim.id) ? { ...claim, row: { ...claim.row, ...contents.get(claim.id) } } : claim,
    );
  }
}

/** The claims of a run were made together, so their permits expire together. */
function hasPermitExpired({ claims }: LeasedRun): boolean {
  const { permit } = claims[0]!;
  return permit !== undefined && now() > permit.expiresAt;
}
