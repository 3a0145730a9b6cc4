import { pause } from '../core/waiting';
import type { Settlement } from '../storage/records';
import type { Claim } from './claim';
import { HandlerTransaction } from './handler-transaction';
import type { Leases } from './leases';
import { Quarantine } from './quarantine';
import type { HostCaps } from './quota';
import type { Runtime } from './runtime';
import { cancelled, exhausted, released } from './verdict';

const RETRY_ADMISSION_MS = 1000;

/** The operation under which a failure to admit a claim is reported. */
export const ADMISSION = 'start a message';

/** What a claim holds while its handlers run. */
export interface Holdings {
  transaction?: HandlerTransaction;
  leaveQuarantine?: () => void;
}

/** Gets a claim all that it needs before its handlers start. None of these waits spends an attempt or its timeout. */
export class Admission {
  private readonly quarantine = new Quarantine();

  constructor(
    private readonly runtime: Runtime,
    private readonly leases: Leases,
    private readonly caps: HostCaps,
  ) {}

  /** True for most claims, which then skip `admit`. */
  isReady({ row, route, interruption, validUntil }: Claim, now: number): boolean {
    return !(interruption || row.recovered || row.deferred || route.transactional) && now < validUntil;
  }

  /** Fills `holdings`. Resolves with a settlement if the handlers are not to run. */
  async admit(claim: Claim, holdings: Holdings): Promise<Settlement | undefined> {
    try {
      const refusal = claim.interruption ? undefined : await this.gather(claim, holdings);
      if (claim.interruption) return claim.interruption === 'cancel' ? cancelled(claim, false) : released(claim);
      return refusal;
    } catch (error) {
      this.runtime.reporter.problem(ADMISSION, error);
      return released(claim, RETRY_ADMISSION_MS);
    }
  }

  private async gather(claim: Claim, holdings: Holdings): Promise<Settlement | undefined> {
    const { workerStore, registry, settings } = this.runtime;
    const { row, route, retry } = claim;
    if (row.deferred) claim.content = (await claim.waitFor(workerStore.readContent(row.id))) ?? row;
    if (row.recovered && row.attempts > retry.maxAttempts) return exhausted(claim, registry);
    if (row.recovered && !(await this.enterQuarantine(claim, holdings))) return released(claim, settings.lease);
    if (route.transactional && !claim.interruption) await this.beginTransaction(claim, holdings);
    // After a freeze or an outage another worker may have run it, and later messages of its ordering key too.
    while (!claim.interruption && performance.now() >= claim.validUntil)
      await claim.waitFor(this.leases.renewSoon(claim));
    if (row.recovered && !claim.interruption && (await claim.waitFor(workerStore.charge(claim))) === false) {
      claim.interrupt('lost');
    }
    return undefined;
  }

  /** Gives up after a lease, so that a long suspect does not keep the others from workers that could run them. */
  private async enterQuarantine(claim: Claim, holdings: Holdings): Promise<boolean> {
    // The suspect inside may be waiting for this very permit.
    claim.transactionPermit?.give();
    claim.transactionPermit = undefined;
    const entered = this.quarantine.enter(claim.row.attempts >= claim.retry.maxAttempts);
    const patience = new AbortController();
    const gaveUp = pause(this.runtime.settings.lease, patience.signal).then(() => undefined);
    holdings.leaveQuarantine = await claim.waitFor(Promise.race([entered, gaveUp]));
    patience.abort();
    if (!holdings.leaveQuarantine) void entered.then((leave) => leave());
    return holdings.leaveQuarantine !== undefined;
  }

  private async beginTransaction(claim: Claim, holdings: Holdings): Promise<void> {
    const { store, settings, workerStore } = this.runtime;
    claim.transactionPermit ??= await claim.waitFor(this.caps.transactions.take(), (permits) => permits.give());
    if (claim.interruption) return;
    const begun = HandlerTransaction.begin(store, settings, workerStore.handlerIsolation);
    holdings.transaction = await claim.waitFor(begun, (transaction) => transaction.rollBack());
  }
}
