import { z } from 'zod';
import { duration, timerDuration, type Duration } from '../core/duration';
import { describeError, type ErrorInfo } from '../core/error-info';
import { ValidationError } from '../core/errors';
import { streamName } from '../core/fields';
import { optionsObject, parseOrThrow } from '../core/parse';
import type { Settings } from '../core/settings';
import { within } from '../core/waiting';
import type { Depth } from './report-contract';

/** The options of `health`. */
export interface HealthOptions {
  /** More lag than this is a problem. Default: lag is reported, and never a problem. */
  maxLag?: Duration;
  /** The streams whose lag counts. Default: all. A paused stream never counts. */
  streams?: readonly string[];
  /** How long the database may take to answer. Default: `'5s'`. */
  timeout?: Duration;
}

/** One reason why a host is not healthy. */
export interface HealthProblem {
  readonly check: 'database' | 'consumers' | 'leases' | 'handlers' | 'lag';
  readonly message: string;
}

/** The answer for a probe. It is plain data, and holds no payload. */
export interface Health {
  /** Whether there are no problems. */
  readonly healthy: boolean;
  readonly problems: readonly HealthProblem[];
  /** The age in milliseconds of the oldest due message. Undefined if the database did not answer. */
  readonly lag?: number;
}

/** What health needs to know of this host's worker. */
export interface WorkerVitals {
  readonly leasesRenewedAt?: Date;
  readonly renewalFailing: boolean;
  readonly consumers: readonly {
    readonly stream: string;
    readonly running: number;
    readonly overdue: readonly { readonly id: string; readonly type: string }[];
    readonly lastClaimAt?: Date;
    readonly claimError?: ErrorInfo;
  }[];
}

const healthOptions = optionsObject({
  maxLag: duration().optional(),
  streams: z.array(streamName).optional(),
  timeout: timerDuration(1).prefault('5s'),
});

export async function checkHealth(
  depth: () => Promise<Depth[]>,
  vitals: () => WorkerVitals | undefined,
  settings: Settings,
  options: unknown,
): Promise<Health> {
  const { maxLag, streams, timeout } = parseOrThrow(healthOptions, options, 'Bad options of health', ValidationError);
  const problems: HealthProblem[] = [];
  let lag: number | undefined;
  try {
    const rows = await within(timeout, 'The database', depth());
    const watched = rows.filter(({ stream, paused }) => !paused && (streams?.includes(stream) ?? true));
    lag = Math.max(0, ...watched.map((row) => row.lag));
    for (const row of watched.filter((row) => row.lag > (maxLag ?? Infinity))) {
      const message = `A '${row.type}' in '${row.stream}' has been due for ${row.lag} ms; the limit is ${maxLag} ms.`;
      problems.push({ check: 'lag', message });
    }
  } catch (error) {
    problems.push({ check: 'database', message: describeError(error).message });
  }
  problems.push(...workerProblems(vitals(), settings));
  return { healthy: problems.length === 0, problems, lag };
}

function* workerProblems(worker: WorkerVitals | undefined, settings: Settings): Generator<HealthProblem> {
  if (!worker) {
    if (Object.keys(settings.consumers).length > 0)
      yield { check: 'consumers', message: 'The consumers are not started.' };
    return;
  }
  const age = (time: Date | undefined): number => (time ? Date.now() - time.getTime() : 0);
  if (worker.renewalFailing || age(worker.leasesRenewedAt) > settings.lease) {
    yield { check: 'leases', message: `Leases were last renewed ${age(worker.leasesRenewedAt)} ms ago.` };
  }
  for (const { stream, overdue, lastClaimAt, claimError } of worker.consumers) {
    // A consumer has no reason to claim while handlers fill its slots, or the limits that all consumers share.
    const idle = worker.consumers.every((consumer) => consumer.running === 0);
    if (claimError) {
      yield { check: 'consumers', message: `The consumer of '${stream}' cannot claim: ${claimError.message}` };
    } else if (idle && age(lastClaimAt) > 2 * settings.pollInterval + settings.queryTimeout) {
      yield { check: 'consumers', message: `The consumer of '${stream}' last claimed ${age(lastClaimAt)} ms ago.` };
    }
    for (const { id, type } of overdue) {
      yield { check: 'handlers', message: `The handler of '${type}' ignores its signal, and still runs ${id}.` };
    }
  }
}
