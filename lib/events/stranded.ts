import { advanceKey } from '../lifecycle/ordering';
import { applyChanges } from '../storage/apply-changes';
import type { Connection, Connections } from '../storage/connection';
import { isWaiting, lockUnfinished } from '../storage/locks';
import type { Sql } from '../storage/sql';
import { replace, update } from '../storage/writes';
import { slices } from '../support/batch-queue';

// When a deploy moves a subscription to another stream, its waiting deliveries are stranded in a stream where no worker
// handles them. These functions find such deliveries and move them. A parked delivery keeps its position. Positions are
// comparable across streams, so its ordering key stays in order.

const BATCH = 500;
/** The most heads, and the most parked messages, that one call moves. */
const PAGE = 10_000;

interface StrandedMessage {
  readonly id: string;
  readonly orderingKey: string | null;
}

/**
 * The streams that have unfinished messages. Parked messages are not read: their ordering key either has a head, or has
 * a row in `nudge` that asks for one.
 */
export async function streamsWithWork(connection: Connection): Promise<string[]> {
  const streams = new Set<string>();
  for (const table of ['pending', 'nudge'] as const) {
    for (let after: string | undefined = ''; after !== undefined;) {
      const from: string = after;
      const [next] = await connection.select<{ stream: string }>(
        (sql) => `SELECT t.stream FROM ${sql.scan(table, 't', 'background')}
          WHERE t.stream > ${sql.value('name', from)} ${table === 'pending' ? `AND t.parked = '0'` : ''}
          ORDER BY t.stream ${sql.first(1)}`,
      );
      after = next?.stream;
      if (after !== undefined) streams.add(after);
    }
  }
  return [...streams];
}

/** Messages of some types, and the streams between which they move. */
export interface StreamMove {
  readonly types: readonly string[];
  readonly from: string;
  readonly to: string;
  /**
   * Whether a worker consumes `from`. That worker gives each ordering key a head, so if no head is found, there is no
   * need to search for parked messages.
   */
  readonly isConsumed: boolean;
}

/**
 * Moves waiting messages, except those behind a failure that blocks their ordering key. Resolves with how many it
 * moved.
 */
export async function moveStranded(connections: Connections, move: StreamMove): Promise<number> {
  const connection = connections.in('autocommit');
  const find = (rest: (sql: Sql) => string): Promise<StrandedMessage[]> =>
    connection.select(
      (sql) => `SELECT p.id, p.ordering_key AS "orderingKey" FROM ${sql.lookup('pending', 'p', 'candidates')}
        WHERE p.stream = ${sql.value('name', move.from)} AND ${sql.among('p.type', 'name', move.types)}
        AND ${rest(sql)} ${sql.first(PAGE)}`,
    );
  const heads = await find(() => `p.parked = '0' ORDER BY p.type`);
  const mayMoveParked = heads.length < PAGE && (heads.length > 0 || !move.isConsumed);
  const parked = mayMoveParked
    ? await find(
        (sql) => `p.parked = '1' AND p.ordering_key IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM ${sql.lookup('outcome', 'o')}
            WHERE o.stream = p.stream AND o.blocks_key = p.ordering_key AND o.blocks_key IS NOT NULL)
          ORDER BY p.position`,
      )
    : [];

  // Once a message has to stay, because it is running or locked, the later messages of its ordering key must stay too.
  let stayingKeys = new Set<string | null>();
  let count = 0;
  for (const batch of slices([...heads, ...parked], BATCH)) {
    const result = await connections.transaction((connection) => moveBatch(connection, move, batch, stayingKeys));
    stayingKeys = result.stayingKeys;
    count += result.count;
  }
  return count;
}

async function moveBatch(
  connection: Connection,
  { from, to }: StreamMove,
  batch: readonly StrandedMessage[],
  stayingBefore: ReadonlySet<string | null>,
): Promise<{ count: number; stayingKeys: Set<string | null> }> {
  const locked = await lockUnfinished<{ parked: boolean }>(connection, (sql) => ({
    rows: batch.map(({ id }) => id),
    where: `${isWaiting(sql)} AND t.stream = ${sql.value('name', from)}`,
    columns: { parked: 't.parked' },
    ifLocked: 'skip',
  }));
  const byId = new Map(locked.map((message) => [message.id, message]));
  const stayingKeys = new Set(stayingBefore);
  const moving = batch.flatMap(({ id, orderingKey }) => {
    const message = byId.get(id);
    if (!message && orderingKey !== null) stayingKeys.add(orderingKey);
    return message && !stayingKeys.has(orderingKey) ? [message] : [];
  });
  const writes = moving.flatMap(({ id, orderingKey, parked }) => [
    update('pending', { id, stream: to, parked: orderingKey !== null }),
    update('body', { id, stream: to }),
    // A head's position may be later than those of the rest of its key, as it is after an operator's retry. Listing the
    // head as late lets it go first in the new stream too.
    ...(orderingKey !== null && !parked ? [replace('late_delivery', { id, ordering_key: orderingKey })] : []),
  ]);
  const nudges = moving.flatMap(({ orderingKey }) => [from, to].flatMap((stream) => advanceKey(stream, orderingKey)));
  await applyChanges(connection, nudges, { writes });
  return { count: moving.length, stayingKeys };
}
