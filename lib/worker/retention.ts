import type { Connections } from '../storage/connection';
import { forgetDeadInstances } from '../storage/instances';
import { OrphanPurge } from '../storage/orphans';
import { MessagePurge, purgeExpired } from '../storage/purge';
import type { Settings } from '../support/settings';
import type { MaintenanceTask } from './maintenance-task';

/**
 * The age at which to purge each stream that a worker consumes or names in `retention.streams`. An age of 0 means never.
 * Other streams are left to their own workers, whose retention may be longer.
 */
export function retainedStreams({ consumers, retention }: Settings): Map<string, number> {
  const consumed = Object.keys(consumers).map((stream) => [stream, retention.keepFor] as const);
  return new Map([...consumed, ...Object.entries(retention.streams)]);
}

/** The tasks that delete what is no longer needed. Features add their own, for their tables. */
export function retentionTasks(connections: Connections, settings: Settings): MaintenanceTask[] {
  const { sweepInterval, batchSize } = settings.retention;
  const sweep = { every: sweepInterval, once: 'per schema' } as const;
  const connection = connections.in('autocommit');
  const orphans = new OrphanPurge(connection);
  const ages = [...retainedStreams(settings)].filter(([, age]) => age > 0);
  return [
    { ...sweep, name: 'purge finished messages', settings: ages, run: purgeOf(connections, ages, batchSize) },
    {
      ...sweep,
      name: 'purge idempotency keys',
      run: async () => (await purgeExpired(connections, 'idempotency_key', batchSize)) >= batchSize,
    },
    { ...sweep, name: 'purge what deleted jobs have left', run: () => orphans.nextPage() },
    { ...sweep, name: 'forget dead workers', run: () => forgetDeadInstances(connection) },
  ];
}

/** Purges one batch at each call, and goes round the streams so that a large one does not keep the others waiting. */
function purgeOf(
  connections: Connections,
  ages: readonly [string, number][],
  batchSize: number,
): () => Promise<boolean> {
  const purge = new MessagePurge(connections);
  /** The streams that the sweep under way has yet to finish. */
  const remaining: [string, number][] = [];
  return async () => {
    if (remaining.length === 0) remaining.push(...ages);
    const next = remaining.shift();
    if (next && (await purge.nextBatch(...next, batchSize)) >= batchSize) remaining.push(next);
    return remaining.length > 0;
  };
}
