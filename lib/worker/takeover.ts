import { findPredecessor } from '../storage/instances';
import { recoverOwn } from '../storage/recover';
import { pause } from '../support/waiting';
import type { WorkerServices } from './services';

/** A live worker renews its claims every tenth of a lease. So one and a half of those without a renewal show it dead. */
const SILENCE_IN_LEASES = 0.15;

/**
 * Takes back the claims that a crash has left under this worker's instance id, so that they need not wait out their lease.
 * Finding them reads the whole backlog, so it is done only if an earlier worker with this id did not stop in good order.
 *
 * An id that the application has chosen is trusted to be unique. The default, `hostname:pid`, is not: containers on their
 * host's network share both parts. So under that id a claim is taken back only if nobody renews it after this start.
 */
export async function takeOver(services: WorkerServices, stopping: AbortSignal): Promise<void> {
  const { workerStore, instanceId, settings, reporter } = services;
  const { connections } = workerStore;
  const predecessor = await findPredecessor(connections.in('autocommit'), instanceId);
  if (!predecessor) return;
  if (settings.instanceId !== undefined) return recoverOwn(connections, instanceId);

  const recoverUnrenewed = async (): Promise<void> => {
    await pause(SILENCE_IN_LEASES * predecessor.lease, stopping);
    // Any lease that has been granted since this start, to this worker or to a live twin, ends later than this.
    const endingBy = predecessor.now + Math.min(predecessor.lease, settings.lease);
    if (!stopping.aborted) await recoverOwn(connections, instanceId, endingBy);
  };
  recoverUnrenewed().catch((error: unknown) => {
    if (!stopping.aborted) reporter.problem('take back the claims of an earlier process', error);
  });
}
