import { JobWorker } from '../workers/job-worker';
import type { Runtime } from './runtime';

/**
 * Purges finished messages of the streams that this worker consumes or names in `retention.streams`. Other streams are
 * left to their own workers, whose retention may be longer.
 */
export function createRetention({ settings, workerStore, reporter }: Runtime): JobWorker {
  const { keepFor, streams, sweepInterval, batchSize } = settings.retention;
  const ages = new Map(Object.keys(settings.consumers).map((stream) => [stream, keepFor]));
  for (const [stream, age] of Object.entries(streams)) ages.set(stream, age);

  const sweep = async (signal: AbortSignal): Promise<void> => {
    for (const [stream, age] of ages) {
      let isDone = age === 0;
      try {
        while (!isDone && !signal.aborted) isDone = (await workerStore.purge(stream, age, batchSize)) < batchSize;
      } catch (error) {
        if (!signal.aborted) reporter.problem('purge finished messages', error);
      }
    }
  };
  return new JobWorker({ name: 'retention', period: sweepInterval, process: sweep, logger: settings.logger });
}
