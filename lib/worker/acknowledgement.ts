import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import type { Acknowledgement, HandlerTransaction } from '../storage/transaction';
import type { WorkerStore } from '../storage/worker-store';
import { toStored } from './settlement';
import { finalIfTooLarge } from './unstorable';

/**
 * Writes a run's settlements as the last thing in its handler's transaction. The transaction does not touch the pending
 * rows before that, so renewals never wait for a handler. If any of the claims is lost, nothing commits.
 */
export function acknowledgementOf(
  workerStore: WorkerStore,
  settlements: readonly Settlement[],
  transaction: HandlerTransaction,
): Acknowledgement & { results: SettleResult[] } {
  const isOnePlainSuccess = settlements.length === 1 && isPlainSuccess(settlements[0]!);
  return {
    // This stands if the acknowledgement is sent with the COMMIT, in which case `write` is never called.
    results: ['Succeeded'],
    async write() {
      this.results = await workerStore.settle(settlements.map(toStored), transaction).catch(finalIfTooLarge);
      return !this.results.includes('lost');
    },
    withCommit: isOnePlainSuccess ? workerStore.connections.acknowledgingCommit?.(settlements[0]!) : undefined,
  };
}
