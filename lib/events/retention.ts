import type { Change } from '../lifecycle/change';
import { erase } from '../lifecycle/erase';
import { applyChanges } from '../storage/apply-changes';
import type { Connection, Connections } from '../storage/connection';
import { lockFinished } from '../storage/locks';
import { flag } from '../storage/sql';
import { remove, type Write } from '../storage/writes';
import { liveWorkers, type WorkerDetails } from '../worker/details';
import type { FeatureServices } from '../worker/extension';
import { inBatches, type MaintenanceTask } from '../worker/maintenance-task';
import { retainedStreams } from '../worker/retention';
import { CatchUp } from './catch-up';
import { isKept } from './event-rows';

/** The hook that deletes an event's row in `event` together with the event's message. */
export async function forgetErasedEvents(connection: Connection, changes: readonly Change[]): Promise<Write[]> {
  const erased = changes.flatMap((change) => (change.kind === 'erase' && change.isFinished ? change.id : []));
  return erased.length > 0 ? removeEventRows(connection, erased) : [];
}

/** Skips a row that a replay or a cancel has locked. {@link eventPurge} removes such a row later. */
async function removeEventRows(connection: Connection, ids: readonly string[]): Promise<Write[]> {
  const rows = await connection.lock<{ id: string }>(() => ({
    table: 'event',
    rows: ids,
    columns: { id: 't.id' },
    ifLocked: 'skip',
  }));
  return rows.map((row) => remove('event', row));
}

/**
 * The usual retention purges only the streams that a worker consumes or retains, and often no worker does either for an
 * event's own stream. This task purges the events of those streams. It also removes the rows of `event` whose messages
 * were deleted by hand.
 */
export function eventPurge(services: Pick<FeatureServices, 'connections' | 'settings' | 'announce'>): MaintenanceTask {
  const { connections, settings, announce } = services;
  const { keepFor, batchSize, sweepInterval } = settings.retention;
  const connection = connections.in('autocommit');
  const own = { consumers: {}, keepFor, retains: [...retainedStreams(settings).keys()] };
  const catchUp = new CatchUp(connections, announce);

  const run = inBatches(async function* () {
    let stream = await nextStream(connection, '');
    // An event cannot be purged before it has been checked, and there may be no subscriber running to check it.
    if (stream !== undefined) while (await catchUp.checkBatch('skip')) yield;
    while (stream !== undefined) {
      const age = purgeAgeOf(stream, [own, ...(await liveWorkers(connection))]);
      if ((await purgeBatch(connections, stream, age, batchSize)) >= batchSize) yield;
      else stream = await nextStream(connection, stream);
    }
  });
  return { name: 'purge events', every: sweepInterval, once: 'per schema', run };
}

/**
 * The age at which to purge a stream's events, or 0 to leave them, as when the usual retention covers the stream. The
 * age is the longest for which any live worker keeps messages, so that no service cuts another's history short.
 */
function purgeAgeOf(stream: string, workers: Pick<WorkerDetails, 'consumers' | 'keepFor' | 'retains'>[]): number {
  if (workers.some(({ consumers, retains }) => Object.hasOwn(consumers, stream) || retains.includes(stream))) return 0;
  const ages = workers.map(({ keepFor }) => keepFor);
  return ages.includes(0) ? 0 : Math.max(...ages);
}

/** The first stream after this one that has events. */
export async function nextStream(connection: Connection, after: string): Promise<string | undefined> {
  const [next] = await connection.select<{ stream: string }>(
    (sql) => `SELECT t.stream FROM ${sql.lookup('event', 't', 'background')}
      WHERE t.stream > ${sql.value('name', after)} ORDER BY t.stream ${sql.first(1)}`,
  );
  return next?.stream;
}

/**
 * Looks at a stream's oldest events. Removes those that are older than `age`, and the rows of those whose message is
 * gone. Resolves with how many it removed.
 */
export async function purgeBatch(
  connections: Connections,
  stream: string,
  age: number,
  limit: number,
): Promise<number> {
  const oldest = await connections.in('autocommit').select<{ id: string; isKept: 0 | 1; isOld: 0 | 1 }>((sql) => {
    const isOld = age === 0 ? '1 = 0' : `t.checked = '1' AND t.published_at < ${sql.value('fromNow', -age)}`;
    return `SELECT t.id, ${flag(isKept(sql))} AS "isKept", ${flag(isOld)} AS "isOld"
      FROM ${sql.lookup('event', 't', 'background')} WHERE t.stream = ${sql.value('name', stream)}
      ORDER BY t.published_at ${sql.first(limit)}`;
  });
  const old = oldest.flatMap(({ id, isKept, isOld }) => (isKept && isOld ? id : []));
  const gone = oldest.flatMap(({ id, isKept }) => (isKept ? [] : id));
  if (old.length + gone.length === 0) return 0;
  return connections.transaction(async (connection) => {
    const finished = old.length > 0 ? await lockFinished(connection, () => ({ rows: old, ifLocked: 'skip' })) : [];
    const writes = gone.length > 0 ? await removeEventRows(connection, gone) : [];
    await applyChanges(connection, finished.flatMap(erase), { writes });
    return finished.length + writes.length;
  });
}
