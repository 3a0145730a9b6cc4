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
import { isKept, Ledger } from './ledger';

/** The hook that deletes an event's row in the ledger together with the event. */
export async function forgetErasedEvents(connection: Connection, changes: readonly Change[]): Promise<Write[]> {
  const erased = changes.flatMap((change) => (change.kind === 'erase' && change.isFinished ? change.id : []));
  return erased.length > 0 ? removeLedgerRows(connection, erased) : [];
}

/** A row that a replay or a cancel has locked is not waited for. {@link eventPurge} removes it later. */
async function removeLedgerRows(connection: Connection, ids: readonly string[]): Promise<Write[]> {
  const rows = await connection.lock<{ id: string }>(() => ({
    table: 'event',
    rows: ids,
    columns: { id: 't.id' },
    ifLocked: 'skip',
  }));
  return rows.map((row) => remove('event', row));
}

/**
 * The usual retention purges only the streams that a worker looks after, and often no worker looks after an event's own
 * stream. This task purges the events of those streams. It also removes the ledger's rows of events that were deleted by
 * hand.
 */
export function eventPurge(services: Pick<FeatureServices, 'connections' | 'settings' | 'announce'>): MaintenanceTask {
  const { connections, settings, announce } = services;
  const { keepFor, batchSize, sweepInterval } = settings.retention;
  const connection = connections.in('autocommit');
  const own = { consumers: {}, keepFor, retains: [...retainedStreams(settings).keys()] };
  const ledger = new Ledger(connections, announce);

  const run = inBatches(async function* () {
    let stream = await nextStream(connection, '');
    // An event cannot be purged before it has been checked, and no subscriber may be up to do that.
    if (stream !== undefined) while (await ledger.checkBatch('skip')) yield;
    while (stream !== undefined) {
      const age = ageOf(stream, [own, ...(await liveWorkers(connection))]);
      if ((await purgeBatch(connections, stream, age, batchSize)) >= batchSize) yield;
      else stream = await nextStream(connection, stream);
    }
  });
  return { name: 'purge events', every: sweepInterval, once: 'per schema', run };
}

/**
 * The age at which to purge a stream's events, or 0 to leave them. It is the longest that any live worker keeps messages,
 * so that no service cuts another's history short.
 */
function ageOf(stream: string, workers: Pick<WorkerDetails, 'consumers' | 'keepFor' | 'retains'>[]): number {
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

/** Of a stream's oldest events, removes those that are gone or older than `age`. Resolves with how many. */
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
    const writes = gone.length > 0 ? await removeLedgerRows(connection, gone) : [];
    await applyChanges(connection, finished.flatMap(erase), { writes });
    return finished.length + writes.length;
  });
}
