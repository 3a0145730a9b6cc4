import { JobWorker } from '../hosting/job-worker';
import { TEND_EVERY_MS, tendTallies } from '../storage/recount';
import type { Runtime } from './runtime';

/** Keeps the tallies of all streams, since nobody consumes that of an event. */
export function createTallying({ workerStore, settings, reporter }: Runtime): JobWorker {
  const process = async (signal: AbortSignal): Promise<void> => {
    try {
      await tendTallies(workerStore.connections, signal);
    } catch (error) {
      if (!signal.aborted) reporter.problem('count finished messages', error, 'upkeep');
    }
  };
  return new JobWorker({ name: 'tallies', period: TEND_EVERY_MS, process, logger: settings.logger });
}
