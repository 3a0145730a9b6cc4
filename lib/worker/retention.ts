import type { Connections } from '../storage/connection';
import { forgetDeadInstances } from '../storage/instances';
import { OrphanPurge } from '../storage/orphans';
import { MessagePurge, purgeExpired } from '../storage/purge';
import type { Settings } from '../support/settings';
import { inBatches, type MaintenanceTask } from './maintenance-task';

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
  const purge = new MessagePurge(connections);
  const ages = [...retainedStreams(settings)].filter(([, age]) => age > 0);
  return [
    {
      ...sweep,
      name: 'purge finished messages',
      settings: ages,
      run: inBatches(() => purgeStreams(purge, ages, batchSize)),
    },
    {
      ...sweep,
      name: 'purge idempotency keys',
      run: async () => (await purgeExpired(connections, 'idempotency_key', batchSize)) >= batchSize,
    },
    { ...sweep, name: 'purge what deleted jobs have left', run: () => orphans.nextPage() },
    { ...sweep, name: 'forget dead workers', run: () => forgetDeadInstances(connection) },
  ];
}

/**
 * Goes round the streams, with one batch of each, so that a large stream does not keep the others waiting. It yields after
 * each round. A stream whose purge fails is left out, and its error is thrown once the others are done.
 */
async function* purgeStreams(
  purge: MessagePurge,
  ages: readonly [stream: string, age: number][],
  batchSize: number,
): AsyncGenerator<void> {
  const remaining = new Map(ages);
  const errors: unknown[] = [];
  while (remaining.size > 0) {
    for (const [stream, age] of remaining) {
      try {
        if ((await purge.nextBatch(stream, age, batchSize)) < batchSize) remaining.delete(stream);
      } catch (error) {
        errors.push(error);
        remaining.delete(stream);
      }
    }
    if (remaining.size > 0) yield;
  }
  if (errors.length > 0) throw errors[0];
}
