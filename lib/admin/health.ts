import { z } from 'zod';
import type { Duration } from '../contracts/duration';
import type { ErrorInfo } from '../contracts/error-info';
import { ValidationError } from '../contracts/errors';
import { describeError } from '../support/describe-error';
import { duration, timerDuration } from '../support/duration';
import { streamName } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import type { Settings } from '../support/settings';
import { within } from '../support/waiting';
import type { Depth } from './report-contract';

/** The options of `health`. */
export interface HealthOptions {
  /** More lag than this is a problem. Default: lag is reported, and never a problem. */
  maxLag?: Duration;
  /** The streams whose lag and warnings count. Default: all. A paused stream never counts. */
  streams?: readonly string[];
  /** How long the database may take to answer. Default: `'5s'`. */
  timeout?: Duration;
}

/** One reason why a host is not healthy. */
export interface HealthProblem {
  readonly check: 'database' | 'consumers' | 'leases' | 'handlers' | 'lag';
  readonly message: string;
}

/** Messages that will not run until somebody acts. They are no fault of this host, so the host stays healthy. */
export interface HealthWarning {
  readonly check: 'blocked' | 'unhandled';
  readonly stream: string;
  readonly type: string;
  readonly count: number;
  /** For `'blocked'`, unless a failure is the cause: the subscription or type that is in the way, and has no live worker. */
  readonly blockedBy?: string;
  readonly message: string;
}

/** The answer for a probe. It is plain data, and holds no payload. */
export interface Health {
  /** Whether there are no problems. */
  readonly healthy: boolean;
  readonly problems: readonly HealthProblem[];
  /** Absent if there are none. */
  readonly warnings?: readonly HealthWarning[];
  /** The longest that a due message has waited for a worker, in milliseconds. Undefined if the database did not answer. */
  readonly lag?: number;
  /** How many due messages wait for a throttle, which is no lag. Absent if none does. */
  readonly throttled?: number;
}

/** What health needs to know of this host's worker. */
export interface WorkerVitals {
  readonly leasesRenewedAt?: Date;
  readonly renewalFailing: boolean;
  readonly settleError?: ErrorInfo;
  readonly consumers: readonly {
    readonly stream: string;
    readonly running: number;
    readonly overdue: readonly { readonly id: string; readonly type: string }[];
    readonly quarantined?: true;
    readonly lastClaimAt?: Date;
    readonly claimError?: ErrorInfo;
  }[];
}

/** The database's part of a health check. Only a host with a worker asks whether the database is read-only. */
export interface Probe {
  readonly depth: Depth[];
  readonly isReadOnly: boolean;
}

const healthOptions = optionsObject({
  maxLag: duration().optional(),
  streams: z.array(streamName).optional(),
  timeout: timerDuration(1).prefault('5s'),
});

export async function checkHealth(
  probe: () => Promise<Probe>,
  vitals: () => WorkerVitals | undefined,
  settings: Settings,
  options: unknown,
): Promise<Health> {
  const { maxLag, streams, timeout } = parseOrThrow(healthOptions, options, 'Bad options of health', ValidationError);
  const problems: HealthProblem[] = [];
  const warnings: HealthWarning[] = [];
  let lag: number | undefined;
  let throttled = 0;
  try {
    const { depth, isReadOnly } = await within(timeout, 'The database', probe());
    if (isReadOnly) problems.push({ check: 'database', message: 'The database is read-only.' });
    const watched = depth.filter(({ stream, paused }) => !paused && (streams?.includes(stream) ?? true));
    lag = Math.max(0, ...watched.map((row) => row.lag));
    throttled = watched.reduce((sum, row) => sum + row.throttled, 0);
    warnings.push(...watched.flatMap(warningsOf));
    for (const row of watched.filter((row) => row.lag > (maxLag ?? Infinity))) {
      const message = `A '${row.type}' in '${row.stream}' has been due for ${row.lag} ms; the limit is ${maxLag} ms.`;
      problems.push({ check: 'lag', message });
    }
  } catch (error) {
    problems.push({ check: 'database', message: describeError(error).message });
  }
  problems.push(...workerProblems(vitals(), settings));
  const remarks = { ...(warnings.length > 0 && { warnings }), ...(throttled > 0 && { throttled }) };
  return { healthy: problems.length === 0, problems, ...remarks, lag };
}

function warningsOf({ stream, type, blocked, unhandled, behindUnhandled = [] }: Depth): HealthWarning[] {
  const what = `of '${type}' in '${stream}'`;
  const warnings: HealthWarning[] = [
    {
      check: 'blocked',
      stream,
      type,
      count: blocked,
      message: `A Failed message's ordering key holds up ${blocked} ${what}.`,
    },
    {
      check: 'unhandled',
      stream,
      type,
      count: unhandled,
      message: `No live worker handles the ${unhandled} due ${what}.`,
    },
    ...behindUnhandled.map(({ type: blockedBy, count }): HealthWarning => ({
      check: 'blocked',
      stream,
      type,
      count,
      blockedBy,
      message: `No live worker handles '${blockedBy}', whose ordering key holds up ${count} ${what}.`,
    })),
  ];
  return warnings.filter(({ count }) => count > 0);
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
  if (worker.settleError) {
    yield { check: 'consumers', message: `The worker cannot record results: ${worker.settleError.message}` };
  }
  for (const { stream, overdue, lastClaimAt, claimError, quarantined } of worker.consumers) {
    // A consumer has no reason to claim while handlers fill its slots, or fill the limits that all consumers share. So
    // a long time with no claim is a problem only if no handler is running.
    const idle = worker.consumers.every((consumer) => consumer.running === 0);
    if (claimError) {
      yield { check: 'consumers', message: `The consumer of '${stream}' cannot claim: ${claimError.message}` };
    } else if (idle && !quarantined && age(lastClaimAt) > 2 * settings.pollInterval + settings.queryTimeout) {
      yield { check: 'consumers', message: `The consumer of '${stream}' last claimed ${age(lastClaimAt)} ms ago.` };
    }
    for (const { id, type } of overdue) {
      yield { check: 'handlers', message: `The handler of '${type}' ignores its signal, and still runs ${id}.` };
    }
  }
}
