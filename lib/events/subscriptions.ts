import type { Connection, Connections, StoredSubscription } from '../storage/connection';
import { selectList, type Sql } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { remove, update } from '../storage/writes';

// Publishers deliver to the rows of `subscription`. On MySQL a SERIALIZABLE publisher locks what it has read of that
// table, so a new subscription may have to wait in `new_subscriber`, where it is called "requested". A requested
// subscription already gets events: `CatchUp` delivers them, as it does for any subscription that a publisher could not
// see.

/**
 * The tables in the order in which they are locked, which is also the order in which a subscription passes through
 * them.
 */
const TABLES = ['new_subscriber', 'subscription'] as const;

const COLUMNS: Record<keyof StoredSubscription, string> = {
  type: 't.type',
  event: 't.event',
  name: 't.name',
  stream: 't.stream',
  priority: 't.priority',
};

/** A query for all subscriptions, the requested ones included. */
export function allSubscriptions(sql: Sql): string {
  const columns = selectList(COLUMNS);
  return `SELECT ${columns} FROM ${sql.scan('subscription', 't')} UNION ALL
    SELECT ${columns} FROM ${sql.scan('new_subscriber', 't')}
    WHERE t.type NOT IN (SELECT s.type FROM ${sql.scan('subscription', 's')})`;
}

/** Reads all subscriptions, in the order of their types. */
export function readSubscriptions(connection: Connection): Promise<StoredSubscription[]> {
  return connection.select((sql) => `SELECT ${selectList(COLUMNS)} FROM (${allSubscriptions(sql)}) t ORDER BY t.type`);
}

/** Stores a subscription. If it is stored already, updates its stream and priority. */
export async function storeSubscription(connections: Connections, subscription: StoredSubscription): Promise<void> {
  if (await connections.in('autocommit').insertIfAbsent('subscription', { ...subscription })) return;
  await updateSubscription(connections, subscription);
}

/** Gives a subscription this stream and priority, unless it has been removed. It waits only briefly for a publisher. */
export function updateSubscription(
  connections: Connections,
  { type, stream, priority }: StoredSubscription,
): Promise<void> {
  return connections.transaction(async (connection) => {
    const tables = await lockSubscription(connection, type, 'waitBriefly');
    await writeRows(
      connection,
      tables.map((table) => update(table, { type, stream, priority })),
    );
  });
}

/** Puts a new subscription into effect without touching the table that publishers read. */
export async function requestSubscription(connections: Connections, subscription: StoredSubscription): Promise<void> {
  await connections.in('autocommit').insertIfAbsent('new_subscriber', { ...subscription });
}

/** Moves the requested subscriptions to the table that publishers read. */
export async function storeRequested(connections: Connections): Promise<void> {
  const requested = await connections
    .in('autocommit')
    .select<{ type: string }>((sql) => `SELECT t.type FROM ${sql.scan('new_subscriber', 't', 'background')}`);
  for (const { type } of requested) {
    await connections.transaction(async (connection) => {
      const [request] = await connection.lock<StoredSubscription>(() => ({
        table: 'new_subscriber',
        rows: [type],
        columns: COLUMNS,
        ifLocked: 'skip',
      }));
      if (!request) return;
      await connection.insertIfAbsent('subscription', { ...request });
      await writeRows(connection, [remove('new_subscriber', { type })]);
    });
  }
}

/** Removes a subscription, whether stored or requested. Resolves with whether it existed. */
export function removeSubscription(connections: Connections, type: string): Promise<boolean> {
  return connections.transaction(async (connection) => {
    const tables = await lockSubscription(connection, type, 'wait');
    await writeRows(
      connection,
      tables.map((table) => remove(table, { type })),
    );
    return tables.length > 0;
  });
}

/** Locks a subscription's rows, and resolves with the tables that have a row for it. */
async function lockSubscription(
  connection: Connection,
  type: string,
  ifLocked: 'wait' | 'waitBriefly',
): Promise<(typeof TABLES)[number][]> {
  const holders: (typeof TABLES)[number][] = [];
  for (const table of TABLES) {
    const rows = await connection.lock(() => ({ table, rows: [type], columns: { type: 't.type' }, ifLocked }));
    if (rows.length > 0) holders.push(table);
  }
  return holders;
}
