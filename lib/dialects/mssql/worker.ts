import { hasNumber } from '../../drivers/mssql-errors';
import { renewalTimeout, WORK_CONNECTIONS, type WorkerDialect, type WorkerIdentity } from '../../storage/dialect';
import { MAX_TIMER_MS } from '../../support/duration';
import { claim } from './claim';
import { MssqlConnection, type Context } from './connection';
import type { Database } from './database';
import { isTransient, LOCK_TIMEOUT } from './errors';
import { walkGroups } from './groups';
import { heartbeat } from './heartbeat';
import { isIdle } from './lanes';
import { transact } from './optimistic-transaction';
import { WorkerPool } from './worker-pool';

export function mssqlWorker(db: Database, identity: WorkerIdentity): WorkerDialect {
  const context: Context = { db };
  // After a failover, the old primary refuses only writes, and an idle claim only reads. The heartbeat does write, so a
  // refusal in either pool replaces the connections of both.
  const discardAll = (): void => [work, renewals].forEach((pool) => pool.discardConnections());
  const work = new WorkerPool(db, WORK_CONNECTIONS, identity.queryTimeout, 10_000, discardAll);
  const renewals = new WorkerPool(db, 1, renewalTimeout(identity), MAX_TIMER_MS, discardAll);
  const autocommit = new MssqlConnection(context, work.query);
  /** The streams whose last claim found nothing. Their next claim begins with the cheaper test `isIdle`. */
  const idleStreams = new Set<string>();
  return {
    in: (session) => (session === 'autocommit' ? autocommit : new MssqlConnection(context, db.in(session))),
    transaction: (run) => transact(context, work, run),

    async claim(request) {
      request.onDoubt?.(false);
      if (request.choice) return claim(db.schema, work, identity, request);
      if (idleStreams.has(request.stream) && (await isIdle(db.schema, work.query, request))) {
        return { messages: [], paused: false, more: false, contended: [] };
      }
      const result = await claim(db.schema, work, identity, request);
      if (result.messages.length === 0) idleStreams.add(request.stream);
      else idleStreams.delete(request.stream);
      return result;
    },

    walkGroups: (walk, beside) => walkGroups(autocommit, walk, beside),
    heartbeat: async (claims, details) =>
      heartbeat(db.schema, renewals, identity, claims, details, await autocommit.hasSnapshots()),
    isTransient,
    isLockTimeout: (error) => hasNumber(error, [LOCK_TIMEOUT]),

    async close() {
      work.close();
      renewals.close();
    },
  };
}
