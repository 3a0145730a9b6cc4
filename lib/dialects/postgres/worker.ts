import { renewalTimeout, WORK_CONNECTIONS, type WorkerDialect, type WorkerIdentity } from '../../storage/dialect';
import type { ClaimRequest, HeartbeatResult } from '../../storage/records';
import { uuidArray } from './arrays';
import { claim, walkGroups } from './claim';
import { localSettings, PostgresConnection } from './connection';
import type { Database, Query } from './database';
import { codeOf, LOCK_TIMEOUT } from './failures';
import { PostgresListener } from './listener';
import { isTransient, mayHaveCommitted, noteIfUnconnected } from './worker-failures';
import { WorkerPool } from './worker-pool';

const CLAIM_LOST = 'OB001';

export function postgresWorker(db: Database, identity: WorkerIdentity): WorkerDialect {
  const { bootId, instanceId, lease, queryTimeout, pollInterval } = identity;
  const work = new WorkerPool(db, WORK_CONNECTIONS, queryTimeout, 10_000);
  const renewals = new WorkerPool(db, 1, renewalTimeout(identity), 0);
  const settings = `${localSettings(lease)}; SET LOCAL lock_timeout = '5s'`;
  const autocommitQuery =
    (onDoubt?: ClaimRequest['onDoubt']): Query =>
    <Row>(sql: string, parameters?: unknown[]) =>
      work.query<Row>(sql, parameters).catch((error: unknown) => {
        noteIfUnconnected(error);
        onDoubt?.(mayHaveCommitted(error));
        throw error;
      });
  const autocommit = new PostgresConnection(db, autocommitQuery());
  let listening: PostgresListener | undefined;
  return {
    in: (session) => (session === 'autocommit' ? autocommit : new PostgresConnection(db, db.in(session), lease)),

    async transaction(run) {
      let hasBegun = false;
      try {
        return await work.transaction((query) => {
          hasBegun = true;
          return run(new PostgresConnection(db, query));
        }, settings);
      } catch (error) {
        if (!hasBegun) noteIfUnconnected(error);
        throw error;
      }
    },

    claim: (request) => claim(db, autocommitQuery(request.onDoubt), identity, request),
    walkGroups: (walk, beside) => walkGroups(db, work.query, walk, beside),

    async heartbeat(claims, details) {
      const [row] = await renewals.query<{ result: string }>(
        `SELECT ${db.schema}.heartbeat($1, $2, $3, $4, $5, $6)::text AS result`,
        [bootId, instanceId, details, lease, uuidArray(claims.map((c) => c.id)), uuidArray(claims.map((c) => c.token))],
      );
      return JSON.parse(row!.result) as HeartbeatResult;
    },

    // This statement is sent together with the COMMIT, which is skipped if the statement fails. Its values are
    // literals, because statements with parameters cannot share a round trip.
    acknowledgingCommit: ({ id, token }) => ({
      sql: `SELECT ${db.schema}.acknowledge_or_fail(${db.literal(id)}, ${db.literal(token)})`,
      meansLost: (error) => codeOf(error) === CLAIM_LOST,
    }),

    listen(listener) {
      listening = new PostgresListener(db, Math.min(Math.max(5 * pollInterval, 500), 10_000), listener);
    },

    isTransient,
    isLockTimeout: (error) => codeOf(error) === LOCK_TIMEOUT,

    async close() {
      await Promise.all([listening?.close(), work.close(), renewals.close()]);
    },
  };
}
