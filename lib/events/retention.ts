import { erase } from '../lifecycle/erase';
import type { Connection, Connections } from '../storage/dialect';
import { lockFinished } from '../storage/locks';
import { flag } from '../storage/sql';
import { applyChanges, remove, writeRows } from '../storage/writer';
import { liveWorkers, type WorkerDetails } from '../worker/details';
import { retainedStreams } from '../worker/retention';
import type { Runtime } from '../worker/runtime';
import { isKept, Ledger } from './ledger';

/**
 * Follows the usual purge, which takes the events of the streams that it looks after. This purges those of streams that
 * no live worker looks after, and forgets who has had the events that are gone, whoever deleted them.
 */
export async function purgeEvents(runtime: Runtime, signal: AbortSignal): Promise<void> {
  const { workerStore, settings, announcer } = runtime;
  const { connections } = workerStore;
  const connection = connections.in('autocommit');
  let stream = await nextStream(connection, '');
  if (stream === undefined) return;
  // No subscriber may be up to do this, and an event that is still owed to one must not be purged.
  await new Ledger(connections, (streams) => announcer.announce(streams)).check('skip', signal);

  const { keepFor, batchSize } = settings.retention;
  const own = { consumers: {}, keepFor, retains: [...retainedStreams(settings).keys()] };
  const workers = [own, ...(await liveWorkers(connection))];
  for (; stream !== undefined && !signal.aborted; stream = await nextStream(connection, stream)) {
    const age = ageOf(stream, workers);
    while (!signal.aborted && (await purgeBatch(connections, stream, age, batchSize)) === batchSize);
  }
}

/** The longest that any live worker keeps messages, so that no service cuts another's history short. 0 is for ever. */
function ageOf(stream: string, workers: Pick<WorkerDetails, 'consumers' | 'keepFor' | 'retains'>[]): number {
  if (workers.some(({ consumers, retains }) => Object.hasOwn(consumers, stream) || retains.includes(stream))) return 0;
  const ages = workers.map(({ keepFor }) => keepFor);
  return ages.includes(0) ? 0 : Math.max(...ages);
}

export async function nextStream(connection: Connection, after: string): Promise<string | undefined> {
  const [next] = await connection.select<{ stream: string }>(
    (sql) => `SELECT t.stream FROM ${sql.lookup('event', 't', 'unlocked')}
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
      FROM ${sql.lookup('event', 't', 'unlocked')} WHERE t.stream = ${sql.value('name', stream)}
      ORDER BY t.published_at ${sql.first(limit)}`;
  });
  const doomed = oldest.filter(({ isKept, isOld }) => !isKept || isOld);
  if (doomed.length === 0) return 0;
  const rows = doomed.map(({ id }) => id);
  return connections.transaction(async (connection) => {
    const finished = await lockFinished(connection, () => ({ rows, ifLocked: 'skip' }));
    const gone = [...finished, ...doomed.filter(({ isKept }) => !isKept)].map(({ id }) => id);
    // Rows that a replay or another purge holds are not waited for.
    const entries = await connection.lock<{ id: string }>(() => ({
      table: 'event',
      rows: gone,
      columns: { id: 't.id' },
      ifLocked: 'skip',
    }));
    await applyChanges(connection, finished.flatMap(erase));
    await writeRows(
      connection,
      entries.map((entry) => remove('event', entry)),
    );
    return entries.length;
  });
}
