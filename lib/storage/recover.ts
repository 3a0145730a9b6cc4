// Finds claims that no run is working on, so that their messages need not wait for the leases to expire.
import { MAX, NIL } from 'uuid';
import { RELEASE } from '../lifecycle/settle';
import { slices } from '../support/batch-queue';
import { applyChanges } from './apply-changes';
import type { Connection, Connections } from './connection';
import { lockUnfinished } from './locks';
import { applySettlements } from './settle';
import { allOf, type Sql } from './sql';

/** The most rows that one statement reads or writes. */
const PAGE = 10_000;

/** A condition on a pending row, which is called `t`. */
type PendingTest = (sql: Sql) => string;

/**
 * Expires the claims that an earlier process has left under this instance id, and changes their tokens. With `endingBy`,
 * it takes only the claims whose lease ends by that instant.
 */
export async function recoverOwn(connections: Connections, instanceId: string, endingBy?: number): Promise<void> {
  const isOurs: PendingTest = (sql) =>
    allOf([
      sql.equals('t.owner', instanceId),
      endingBy !== undefined && `t.lease_until <= ${sql.value('instant', endingBy)}`,
    ]);
  for (const rows of slices(await findClaims(connections, isOurs), PAGE)) {
    await connections.transaction(async (connection) => {
      // A locked row is being settled by an earlier process that has only frozen, so that row is left to its lease.
      const left = await lockUnfinished(connection, (sql) => ({ rows, where: isOurs(sql), ifLocked: 'skip' }));
      await applyChanges(
        connection,
        left.map(({ id }) => ({ kind: 'fence', id })),
      );
    });
  }
}

/** Gives back whatever was taken by a claim whose answer never came. The messages never ran, so they lose no attempt. */
export async function abandon(connections: Connections, token: string): Promise<void> {
  for (const ids of slices(await findClaims(connections, (sql) => `t.token = ${sql.value('id', token)}`), PAGE)) {
    const releases = ids.map((id) => ({ ...RELEASE, id, token, followUp: null }));
    await connections.transaction((connection) => applySettlements(connection, releases));
  }
}

/**
 * No index leads to an owner or a token, since every claim would then have to write to that index. So this reads the
 * whole table. It does so a page at a time, so that no statement grows with the backlog until it meets a timeout.
 */
function findClaims(connections: Connections, test: PendingTest): Promise<string[]> {
  return connections.transaction(async (connection) => {
    const ids: string[] = [];
    for (let from: string = NIL; from !== MAX;) {
      const to = await endOfPage(connection, from);
      const rows = await connection.select<{ id: string }>(
        (sql) => `SELECT t.id FROM ${sql.lookup('pending', 't', 'candidates')}
          WHERE t.id > ${sql.value('id', from)} AND t.id <= ${sql.value('id', to)} AND ${test(sql)}`,
      );
      for (const { id } of rows) ids.push(id);
      from = to;
    }
    return ids;
  });
}

async function endOfPage(connection: Connection, from: string): Promise<string> {
  const [last] = await connection.select<{ id: string }>(
    (sql) => `SELECT t.id FROM ${sql.lookup('pending', 't', 'candidates')}
      WHERE t.id > ${sql.value('id', from)} ORDER BY t.id ${sql.first(1, PAGE - 1)}`,
  );
  return last?.id ?? MAX;
}
