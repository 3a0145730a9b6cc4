import { duration } from '../core/duration';
import { ValidationError } from '../core/errors';
import { streamName } from '../core/fields';
import { integer, optionsObject, parseOrThrow } from '../core/parse';
import type { AdminReads, DepthRow, OutcomeCountRow } from '../storage/admin-store';
import { filterShape, typeName } from './filter';
import type { MessageFilter } from './message-contract';
import type { Counts, Depth, FailureGroup, FinishedCounts } from './report-contract';
import type { HistoryBucket, LiveInstance, Overview } from './report-contract';

const MAX_BUCKETS = 1000;
const LAG_SAMPLE = 200;

const overviewOptions = optionsObject({ window: duration(1000).prefault('5m') });
const historyOptions = optionsObject({
  period: duration(1000).prefault('1h'),
  bucket: duration(1000).optional(),
  stream: streamName.optional(),
  type: typeName.optional(),
});
const { state: _state, ...failureShape } = filterShape;
const failureOptions = optionsObject({ ...failureShape, limit: integer(1, 1000).default(100) });

export async function readDepth(reads: AdminReads): Promise<Depth[]> {
  const [rows, paused] = await Promise.all([reads.depth(), reads.pausedStreams()]);
  return rows.map((row) => ({ ...row, paused: paused.includes(row.stream) }));
}

export async function readOverview(
  reads: AdminReads,
  declared: readonly string[],
  options: unknown,
): Promise<Overview> {
  const { window } = parseOrThrow(overviewOptions, options, 'Bad options of overview', ValidationError);
  const now = await reads.now();
  // In turn, so that an open dashboard takes one of the application's connections and not four.
  const depth = await reads.depth();
  const outcomes = await reads.outcomeCounts(now - window);
  const paused = await reads.pausedStreams();
  const consumed = (await reads.instances()).flatMap(({ details }) => Object.keys(parseDetails(details).consumers));

  const rows = [...depth, ...outcomes];
  const counts = (keep: (row: DepthRow | OutcomeCountRow) => boolean): Counts =>
    addUp(depth.filter(keep), outcomes.filter(keep), window);
  const names = distinct([...declared, ...paused, ...consumed, ...rows.map((row) => row.stream)]);
  const streams = names.map((stream) => ({
    stream,
    paused: paused.includes(stream),
    consumers: consumed.filter((name) => name === stream).length,
    ...counts((row) => row.stream === stream),
    types: distinct(rows.filter((row) => row.stream === stream).map((row) => row.type)).map((type) => ({
      type,
      ...counts((row) => row.stream === stream && row.type === type),
    })),
  }));
  return { now: new Date(now), window, totals: counts(() => true), streams };
}

function addUp(depth: DepthRow[], outcomes: OutcomeCountRow[], window: number): Counts {
  const finished = (field: 'count' | 'recent'): FinishedCounts => {
    const of = (state: string): number => sum(outcomes, (row) => (row.state === state ? row[field] : 0));
    return { succeeded: of('Succeeded'), failed: of('Failed'), cancelled: of('Cancelled') };
  };
  const recent = finished('recent');
  return {
    due: sum(depth, (row) => row.due),
    delayed: sum(depth, (row) => row.delayed),
    parked: sum(depth, (row) => row.parked),
    inProgress: sum(depth, (row) => row.inProgress),
    lag: Math.max(0, ...depth.map((row) => row.lag)),
    ...finished('count'),
    recent,
    throughput: ((recent.succeeded + recent.failed) * 1000) / window,
  };
}

export async function readHistory(reads: AdminReads, options: unknown): Promise<HistoryBucket[]> {
  const parsed = parseOrThrow(historyOptions, options, 'Bad options of history', ValidationError);
  const { period, bucket = Math.ceil(period / 60_000) * 1000, stream, type } = parsed;
  const buckets = Math.ceil(period / bucket);
  if (buckets > MAX_BUCKETS) {
    throw new ValidationError(`Bad options of history: that makes ${buckets} buckets; the most is ${MAX_BUCKETS}.`);
  }
  // Buckets start on multiples of their length, so a chart keeps its shape from one refresh to the next.
  const from = (Math.floor((await reads.now()) / bucket) - buckets + 1) * bucket;
  const all = await reads.history({ from, bucket, buckets, stream, type, sample: LAG_SAMPLE });
  return Array.from({ length: buckets }, (_, n) => {
    const rows = all.filter((row) => row.bucket === n);
    const measured = rows.filter((row) => row.averageLag !== null);
    const ran = sum(measured, (row) => row.succeeded + row.failed);
    const totalLag = sum(measured, (row) => row.averageLag! * (row.succeeded + row.failed));
    return {
      start: new Date(from + n * bucket),
      end: new Date(from + (n + 1) * bucket),
      succeeded: sum(rows, (row) => row.succeeded),
      failed: sum(rows, (row) => row.failed),
      cancelled: sum(rows, (row) => row.cancelled),
      averageLag: ran === 0 ? undefined : Math.round(totalLag / ran),
      maxLag: ran === 0 ? undefined : Math.max(...measured.map((row) => row.maxLag!)),
    };
  });
}

export async function readFailures(
  reads: AdminReads,
  options: MessageFilter & { limit?: number },
): Promise<FailureGroup[]> {
  const { limit, ...conditions } = parseOrThrow(failureOptions, options, 'Bad filter of failures', ValidationError);
  const { limit: _limit, ...given } = options;
  const rows = await reads.failures({ ...conditions, states: ['Failed'] }, limit);
  return rows.map((row) => ({
    ...row,
    firstFailedAt: new Date(row.firstFailedAt),
    lastFailedAt: new Date(row.lastFailedAt),
    filter: { ...given, state: 'Failed', type: row.type, errorName: row.errorName, errorMessage: row.errorMessage },
  }));
}

export async function readInstances(reads: AdminReads): Promise<LiveInstance[]> {
  const [instances, holdings] = await Promise.all([reads.instances(), reads.holdings()]);
  // A process that crashed and came back under its id leaves its old row for one lease. The rows come oldest first.
  const latest = new Map(instances.map((row) => [row.instanceId, row]));
  return [...latest.values()].map(({ instanceId, startedAt, seenAt, details }) => {
    const holding = holdings.filter(({ owner }) => owner === instanceId).map(({ owner, ...held }) => held);
    return {
      instanceId,
      ...parseDetails(details),
      startedAt: new Date(startedAt),
      seenAt: new Date(seenAt),
      held: sum(holding, ({ count }) => count),
      holding,
    };
  });
}

type InstanceDetails = Pick<LiveInstance, 'host' | 'pid' | 'consumers' | 'types'>;

function parseDetails(details: string): InstanceDetails {
  const { host = '', pid = 0, consumers = {}, types = [] } = JSON.parse(details) as Partial<InstanceDetails>;
  return { host, pid, consumers, types };
}

function sum<T>(rows: readonly T[], read: (row: T) => number): number {
  return rows.reduce((total, row) => total + read(row), 0);
}

function distinct(names: string[]): string[] {
  return [...new Set(names)].sort();
}
