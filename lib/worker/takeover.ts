import { pause } from '../support/waiting';
import type { Runtime } from './runtime';

/** A worker that holds claims renews them every tenth of a lease. This leaves it half as long again. */
const SILENCE_IN_LEASES = 0.15;

/**
 * Takes back the claims that a crash has left under this worker's instance id, so that they need not wait out their lease.
 *
 * An id that the application has chosen is trusted to be unique. The default, `hostname:pid`, is not: containers on their
 * host's network share both parts. So under that id a claim is taken back only if nobody renews it after this start.
 */
export async function takeOver({ workerStore, settings, reporter }: Runtime, stopping: AbortSignal): Promise<void> {
  const predecessor = await workerStore.findPredecessor();
  if (!predecessor) return workerStore.forgetDeadInstances();
  if (settings.instanceId !== undefined) return workerStore.recoverOwn();

  const recoverSilent = async (): Promise<void> => {
    await pause(SILENCE_IN_LEASES * predecessor.lease, stopping);
    if (!stopping.aborted) await workerStore.recoverOwn(predecessor.now + Math.min(predecessor.lease, settings.lease));
  };
  recoverSilent().catch((error: unknown) => {
    if (!stopping.aborted) reporter.problem('take back the claims of an earlier process', error);
  });
}
