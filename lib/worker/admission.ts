import { exhaustedError } from '../lifecycle/recover';
import type { Outcome } from '../lifecycle/verdict';
import { now } from '../support/timers';
import type { HandlerTransaction } from '../storage/transaction';
import { isExhausted, type Claim } from './claim';
import type { Leased } from './leases';
import type { Engine } from './runtime';

const RETRY_ADMISSION_MS = 1000;

/** The operation under which a failure to admit a claim is reported. */
export const ADMISSION = 'start a message';

/** The I/O between a grant and the handlers. None of it spends an attempt or its timeout. */
export class Admission {
  /** With their content. */
  claims: readonly Claim[];
  transaction: HandlerTransaction | undefined;
  /** Set by the execution when it stops waiting. It still has to close the transaction, if one has begun. */
  isCalledOff = false;

  constructor(
    private readonly engine: Engine,
    private readonly run: Leased,
  ) {
    this.claims = run.claims;
  }

  /** True for most runs, which then need no admission. */
  static isNeedless(engine: Engine, run: Leased): boolean {
    const isPlain = run.claims.every(({ row, route }) => !row.deferred && !route.transactional) && !isLate(run);
    return isPlain && engine.leases.isFresh(run, now()) && !engine.store.pool.isClosed();
  }

  /** Calls `start` at the very moment that the leases are seen to be fresh, or resolves with why it does not. */
  async admit(start: () => void): Promise<Outcome | 'lost' | undefined> {
    const { settings, store, workerStore, leases, reporter } = this.engine;
    try {
      if (store.pool.isClosed()) return { kind: 'released' };
      if (this.claims.some(({ row }) => row.deferred)) this.claims = await this.withContent();
      if (this.claims.every(isExhausted)) return { kind: 'exhausted', error: exhaustedError() };
      if (this.claims[0]!.route.transactional && !this.isCalledOff)
        this.transaction = await store.pool.begin({ queryTimeout: settings.queryTimeout, willAcknowledge: true });
      // After a freeze or an outage another worker may have run it, and later messages of its ordering key too.
      const suspects = this.claims.filter(({ row }) => row.recovered);
      while (!this.isCalledOff) {
        if (!leases.isFresh(this.run, now())) await leases.renewSoon(this.run);
        else if (isLate(this.run)) return { kind: 'released' };
        else if (suspects.length === 0) return void start();
        else if (!(await workerStore.charge(...suspects.splice(0)))) return 'lost';
      }
      return undefined;
    } catch (error) {
      if (!this.isCalledOff) reporter.problem(ADMISSION, error);
      return { kind: 'released', delay: RETRY_ADMISSION_MS };
    }
  }

  private async withContent(): Promise<Claim[]> {
    const contents = await this.engine.workerStore.readContents(
      this.claims.flatMap(({ id, row }) => (row.deferred ? id : [])),
    );
    return this.claims.map((claim) =>
      contents.has(claim.id) ? { ...claim, row: { ...claim.row, ...contents.get(claim.id) } } : claim,
    );
  }
}

/** The claims of a run have one grant, so their passes expire together. */
function isLate({ claims }: Leased): boolean {
  const { pass } = claims[0]!;
  return pass !== undefined && now() > pass.expiresAt;
}
