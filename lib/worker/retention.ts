import { JobWorker } from '../hosting/job-worker';
import type { Settings } from '../support/settings';
import type { Runtime } from './runtime';

/** One part of a sweep, by what it purges. */
export type Purges = Readonly<Record<string, (runtime: Runtime, signal: AbortSignal) => Promise<void>>>;

/**
 * The age at which to purge each stream that a worker consumes or names in `retention.streams`. Other streams are left
 * to their own workers, whose retention may be longer.
 */
export function retainedStreams({ consumers, retention }: Settings): Map<string, number> {
  const consumed = Object.keys(consumers).map((stream) => [stream, retention.keepFor] as const);
  return new Map([...consumed, ...Object.entries(retention.streams)]);
}

/** Purges finished messages and expired idempotency keys, and then what features add. */
export function createRetention(runtime: Runtime, ofFeatures: Purges): JobWorker {
  const { settings, workerStore, reporter } = runtime;
  const { sweepInterval, batchSize } = settings.retention;

  const sweep = async (signal: AbortSignal): Promise<void> => {
    const attempt = (what: string, purge: Promise<void>): Promise<void> =>
      purge.catch((error: unknown) => void (signal.aborted || reporter.problem(`purge ${what}`, error, 'upkeep')));
    const inBatches = async (purge: () => Promise<number>): Promise<void> => {
      while (!signal.aborted && (await purge()) >= batchSize);
    };
    for (const [stream, age] of retainedStreams(settings)) {
      if (age > 0)
        await attempt(
          'finished messages',
          inBatches(() => workerStore.purge(stream, age, batchSize)),
        );
    }
    await attempt(
      'idempotency keys',
      inBatches(() => workerStore.purgeKeys(batchSize)),
    );
    for (const [what, purge] of Object.entries(ofFeatures))
      if (!signal.aborted) await attempt(what, purge(runtime, signal));
  };
  return new JobWorker({ name: 'retention', period: sweepInterval, process: sweep, logger: settings.logger });
}
