import type { InstanceRow } from '../storage/instances';
import { readJson } from '../support/read-json';
import type { LiveInstance } from './report-contract';
import type { AdminReads } from './store/reads';

/** A live worker as it describes itself, without the messages that it holds. */
export type InstanceSummary = Omit<LiveInstance, 'held' | 'holding'>;

type Details = Partial<Omit<InstanceSummary, 'throttles'>> & {
  throttles?: [type: string, throttle: { name: string }][];
};

export async function readWorkers(reads: AdminReads): Promise<InstanceSummary[]> {
  const rows = await reads.instances();
  // A process that crashed and restarted under the same id leaves its old row for one lease. That row has had no
  // heartbeat since the new process started, which tells it from a live process that shares the id.
  const live = rows.filter((row) => othersWithSameId(rows, row).every(({ startedAt }) => row.seenAt >= startedAt));
  return live.map((row) => {
    const details = readJson(row.details) as Details;
    const { host = '', pid = 0, consumers = {}, types = [], throttles = [], stopping = false } = details;
    return {
      instanceId: row.instanceId,
      host,
      pid,
      consumers,
      types,
      stopping,
      throttles: Object.fromEntries(throttles.map(([type, { name }]) => [type, name])),
      sharesId: othersWithSameId(live, row).length > 0,
      startedAt: new Date(row.startedAt),
      seenAt: new Date(row.seenAt),
    };
  });
}

export async function readInstances(reads: AdminReads): Promise<LiveInstance[]> {
  const [workers, holdings] = await Promise.all([readWorkers(reads), reads.holdings()]);
  return workers.map((worker) => {
    const holding = holdings.filter(({ owner }) => owner === worker.instanceId).map(({ owner, ...held }) => held);
    return { ...worker, held: holding.reduce((sum, { count }) => sum + count, 0), holding };
  });
}

function othersWithSameId(rows: InstanceRow[], of: InstanceRow): InstanceRow[] {
  return rows.filter((row) => row !== of && row.instanceId === of.instanceId);
}
