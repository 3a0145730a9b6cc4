import { ValidationError } from '../contracts/errors';
import { duration } from '../support/duration';
import { storedTypeName, streamName } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import type { OutcomeCountRow } from '../tallies/totals';
import type { HeldBack } from './extension';
import { readWorkers, type InstanceSummary } from './instances';
import type { Counts, Depth, FinishedCounts, HistoryBucket, Overview } from './report-contract';
import type { AdminReads } from './store/reads';
import type { BehindRow, StreamAndType } from './store/rows';

const MAX_BUCKETS = 1000;
const LAG_SAMPLE = 200;

const overviewOptions = optionsObject({ window: duration(1000).prefault('5m') });
const historyOptions = optionsObject({
  period: duration(1000).prefault('1h'),
  bucket: duration(1000).optional(),
  stream: streamName.optional(),
  type: storedTypeName.optional(),
});

export async function readDepth(reads: AdminReads, readHeldBack: () => Promise<HeldBack[]>): Promise<Depth[]> {
  return (await readBacklog(reads, readHeldBack)).depth;
}

/**
 * Reads the unfinished messages, and works out why they wait. The queries run one after another, so that an open
 * dashboard takes one of the application's connections and not four.
 */
async function readBacklog(
  reads: AdminReads,
  readHeldBack: () => Promise<HeldBack[]>,
): Promise<{ depth: Depth[]; paused: string[]; workers: InstanceSummary[] }> {
  const rows = await reads.depth();
  const blocked = rows.some(({ parked }) => parked > 0) ? await reads.blocked() : [];
  const paused = await reads.pausedStreams();
  const workers = await readWorkers(reads);
  const throttles = new Map(workers.flatMap((worker) => Object.entries(worker.throttles)));
  const heldBack = rows.some(({ type, due }) => due > 0 && throttles.has(type)) ? await readHeldBack() : [];
  const now = heldBack.length > 0 ? await reads.now() : 0;
  const ageOf = (instant = now): number => Math.max(Math.round(now - instant), 0);
  const isHandled = ({ stream, type }: StreamAndType): boolean =>
    workers.some(
      ({ stopping, consumers, types }) => !stopping && Object.hasOwn(consumers, stream) && types.includes(type),
    );
  const unhandled = rows.filter((row) => row.due > 0 && !isHandled(row));
  const mayWait = rows.filter((row) => row.parked > 0 && isHandled(row));
  const behind: BehindRow[] = [];
  for (const stream of distinct(mayWait.map((row) => row.stream))) {
    const types = unhandled.flatMap((row) => (row.stream === stream ? row.type : []));
    if (types.length > 0) behind.push(...(await reads.behind(stream, types)));
  }
  const depth = rows.map((row): Depth => {
    const isSame = ({ stream, type }: StreamAndType): boolean => stream === row.stream && type === row.type;
    // Messages that no worker would take count as unhandled, and not as waiting for their throttle.
    const held = row.due > 0 && isHandled(row) ? heldBack.find(isSame) : undefined;
    const behindUnhandled = (isHandled(row) ? behind.filter(isSame) : []).map(({ headType, count }) => ({
      type: headType,
      count,
    }));
    return {
      ...row,
      blocked: blocked.find(isSame)?.count ?? 0,
      unhandled: isHandled(row) ? 0 : row.due,
      throttled: Math.min(held?.count ?? 0, row.due),
      throttledFor: ageOf(held?.oldestAt),
      lag: held ? ageOf(held.oldestFreeAt) : row.lag,
      ...(throttles.has(row.type) && { throttle: throttles.get(row.type) }),
      ...(behindUnhandled.length > 0 && { behindUnhandled }),
      paused: paused.includes(row.stream),
    };
  });
  return { depth, paused, workers };
}

export async function readOverview(
  reads: AdminReads,
  readHeldBack: () => Promise<HeldBack[]>,
  declared: readonly string[],
  options: unknown,
): Promise<Overview> {
  const { window } = parseOrThrow(overviewOptions, options, 'Bad options of overview', ValidationError);
  const now = await reads.now();
  const { depth, paused, workers } = await readBacklog(reads, readHeldBack);
  const outcomes = await reads.outcomeCounts(now - window);
  const consumed = workers.flatMap(({ consumers }) => Object.keys(consumers));

  const rows = [...depth, ...outcomes];
  const counts = (keep: (row: StreamAndType) => boolean): Counts =>
    addUp(depth.filter(keep), outcomes.filter(keep), window);
  const names = distinct([...declared, ...paused, ...consumed, ...rows.map((row) => row.stream)]);
  const streams = names.map((stream) => ({
    stream,
    paused: paused.includes(stream),
    consumers: consumed.filter((name) => name === stream).length,
    ...counts((row) => row.stream === stream),
    types: distinct(rows.filter((row) => row.stream === stream).map((row) => row.type)).map((type) => ({
      type,
      throttle: depth.find((row) => row.type === type)?.throttle,
      behindUnhandled: depth.find((row) => row.stream === stream && row.type === type)?.behindUnhandled,
      ...counts((row) => row.stream === stream && row.type === type),
    })),
  }));
  return { now: new Date(now), window, totals: counts(() => true), streams };
}

function addUp(depth: Depth[], outcomes: OutcomeCountRow[], window: number): Counts {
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
    blocked: sum(depth, (row) => row.blocked),
    unhandled: sum(depth, (row) => row.unhandled),
    throttled: sum(depth, (row) => row.throttled),
    throttledFor: Math.max(0, ...depth.map((row) => row.throttledFor)),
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

function sum<T>(rows: readonly T[], read: (row: T) => number): number {
  return rows.reduce((total, row) => total + read(row), 0);
}

function distinct(names: string[]): string[] {
  return [...new Set(names)].sort();
}
