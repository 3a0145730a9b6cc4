import { MAX, NIL } from 'uuid';
import { RELEASE } from '../lifecycle/settle';
import { slices } from './batches';
import type { Connection, Connections } from './dialect';
import { lockUnfinished } from './locks';
import { applySettlements } from './settle';
import { allOf, type Sql } from './sql';
import { applyChanges, remove, writeRows } from './writer';

/** The most rows that one statement reads, or writes. */
const PAGE = 10_000;
const FORGET_INSTANCES_AFTER_MS = 86_400_000;

/** A test of a pending row, which is called `t`. */
type Test = (sql: Sql) => string;

export async function recoverOwn(connections: Connections, instanceId: string, endingBy?: number): Promise<void> {
  const isOurs: Test = (sql) =>
    allOf([
      sql.equals('t.owner', instanceId),
      endingBy !== undefined && `t.lease_until <= ${sql.value('instant', endingBy)}`,
    ]);
  for (const rows of slices(await findClaims(connections, isOurs), PAGE)) {
    await connections.transaction(async (connection) => {
      // A row that is locked is being settled by a frozen predecessor, and is left to its lease.
      const left = await lockUnfinished(connection, (sql) => ({ rows, where: isOurs(sql), ifLocked: 'skip' }));
      await applyChanges(
        connection,
        left.map(({ id }) => ({ kind: 'fence', id })),
      );
    });
  }
  await forgetDeadInstances(connections);
}

export async function abandon(connections: Connections, token: string): Promise<void> {
  for (const ids of slices(await findClaims(connections, (sql) => `t.token = ${sql.value('id', token)}`), PAGE)) {
    const releases = ids.map((id) => ({ ...RELEASE, id, token, followUp: null }));
    await connections.transaction((connection) => applySettlements(connection, releases));
  }
}

/**
 * No index leads to an owner or a token, since a claim would then have to write to it. So this reads the whole table,
 * a page at a time, and no statement grows with the backlog until it meets a timeout.
 */
function findClaims(connections: Connections, test: Test): Promise<string[]> {
  return connections.transaction(async (connection) => {
    const ids: string[] = [];
    for (let from: string = NIL; from !== MAX;) {
      const to = await endOfPage(connection, from);
      const rows = await connection.select<{ id: string }>(
        (sql) => `SELECT t.id FROM ${sql.lookup('pending', 't', 'dirty')}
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
    (sql) => `SELECT t.id FROM ${sql.lookup('pending', 't', 'dirty')}
      WHERE t.id > ${sql.value('id', from)} ORDER BY t.id ${sql.first(1, PAGE - 1)}`,
  );
  return last?.id ?? MAX;
}

export async function forgetDeadInstances(connections: Connections): Promise<void> {
  const connection = connections.in('autocommit');
  const dead = await connection.select<{ boot_id: string }>(
    (sql) => `SELECT i.boot_id FROM ${sql.scan('instance', 'i', 'unlocked')}
      WHERE i.live_until < ${sql.value('fromNow', -FORGET_INSTANCES_AFTER_MS)}`,
  );
  await writeRows(
    connection,
    dead.map((row) => remove('instance', row)),
  );
}
