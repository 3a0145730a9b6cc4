import type { HeldBack } from '../admin/extension';
import type { Connection } from '../storage/connection';
import { roomOf } from './meters';
import { readDeclared, readUsage, scopesOf, type Usage } from './usage';

/** A limit that is used to this extent is what sets the pace. */
const FULL = 0.9;
/** The same over two periods of a rate. Starts come in bursts, and one that slips a little leaves one window short. */
const FULL_OVER_TWO = 0.75;

/** An entry for each stream and type that has a throttle and due messages. */
export async function readHeldBack(connection: Connection): Promise<HeldBack[]> {
  const all: HeldBack[] = [];
  for (const declared of await readDeclared(connection)) {
    all.push(...(await heldBackIn(connection, await readUsage(connection, declared))));
  }
  return all;
}

/**
 * A busy throttle has room for an instant after each finish, and as each start leaves its window. Were its backlog free
 * then, the lag would leap to that backlog's age. So where the last turn reached a limit, only what fits in the room is
 * free, and only since that turn.
 */
async function heldBackIn(connection: Connection, usage: Usage): Promise<HeldBack[]> {
  const { rules, meters, state, backlogs, now } = usage;
  if (backlogs.length === 0) return [];
  const servedAt = Math.max(0, ...Object.values(state.lanes).map((lane) => lane.servedAt));
  const wasFull = await fullAt(connection, usage, servedAt);
  const rooms = new Map<string, number>();
  for (const [id, meter] of meters) {
    const { count } = roomOf(rules.of(id), meter, now);
    if (count === 0 || wasFull(id)) rooms.set(id, count);
  }

  const sums = new Map<string, { -readonly [Field in keyof HeldBack]: HeldBack[Field] }>();
  for (const { stream, type, groupId, count, oldestAt } of backlogs) {
    const key = `${stream}\n${type}`;
    const sum = sums.get(key) ?? { stream, type, count: 0 };
    sums.set(key, sum);
    const limiting = scopesOf(groupId).filter((id) => rooms.has(id));
    const free = Math.min(count, ...limiting.map((id) => rooms.get(id)!));
    for (const id of limiting) rooms.set(id, rooms.get(id)! - free);
    sum.count += count - free;
    if (free < count) sum.oldestAt = Math.min(sum.oldestAt ?? Infinity, oldestAt);
    const freeAt = limiting.length > 0 ? Math.max(oldestAt, servedAt) : oldestAt;
    if (free > 0) sum.oldestFreeAt = Math.min(sum.oldestFreeAt ?? Infinity, freeAt);
  }
  return [...sums.values()];
}

/** Tells whether the last turn left a group, or the whole, at a limit. The state still lists the places of that moment. */
async function fullAt(connection: Connection, usage: Usage, servedAt: number): Promise<(id: string) => boolean> {
  const { name, rules, meters, state } = usage;
  const places = new Map<string, number>();
  for (const id of state.places.flatMap(({ groupId }) => scopesOf(groupId))) places.set(id, (places.get(id) ?? 0) + 1);
  const atRate = new Set<string>();
  for (const period of new Set([...meters.keys()].flatMap((id) => rules.of(id).rate?.per ?? []))) {
    const rows = await connection.select<{ id: string; inOne: number; inTwo: number }>((sql) => {
      const isWithin = (periods: number): string =>
        `m.marked_at > ${sql.value('instant', Math.max(servedAt - periods * period, 0))}`;
      return `SELECT m.group_id AS id, CAST(sum(CASE WHEN ${isWithin(1)} THEN m.starts ELSE 0 END) AS float) AS "inOne",
          CAST(sum(m.starts) AS float) AS "inTwo"
        FROM ${sql.lookup('throttle_mark', 'm')}
        WHERE m.throttle = ${sql.value('name', name)} AND ${isWithin(2)} GROUP BY m.group_id`;
    });
    for (const { id, inOne, inTwo } of rows) {
      const { rate } = rules.of(id);
      if (rate?.per === period && (inOne >= rate.max * FULL || inTwo >= 2 * rate.max * FULL_OVER_TWO)) atRate.add(id);
    }
  }
  return (id) => atRate.has(id) || (places.get(id) ?? 0) >= (rules.of(id).concurrency ?? Infinity) * FULL;
}
