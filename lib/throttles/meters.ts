import type { Limits, ThrottleUse } from '../contracts/throttles';
import type { Connection } from '../storage/connection';
import { COUNT, flag, selectList, type Sql } from '../storage/sql';
import { WHOLE, type Rules } from './rules';
import type { Place } from './state';

/** What the whole throttle, or one group, is using. Instants are by the database's clock. */
export interface Meter {
  running: number;
  started: number;
  /** The earliest of those starts. */
  firstStart: number | null;
  heldUntil: number | null;
}

export interface Readings {
  /** By group, and for {@link WHOLE}. One that uses nothing may have none. */
  readonly meters: ReadonlyMap<string, Meter>;
  /** Those whose claim has not ended. */
  readonly places: readonly Place[];
  /** Those of them whose lease has run out. Their worker could still renew it. */
  readonly expired: readonly Place[];
}

/** How many more may start. If none, also why, and from when that changes by itself. */
export interface Room {
  readonly count: number;
  readonly heldBackBy?: ThrottleUse['heldBackBy'];
  readonly until?: number;
}

export const UNUSED: Readonly<Meter> = { running: 0, started: 0, firstStart: null, heldUntil: null };

export function roomOf({ concurrency = Infinity, rate }: Limits<number>, meter = UNUSED, now: number): Room {
  if (meter.heldUntil !== null) return { count: 0, heldBackBy: 'hold', until: meter.heldUntil };
  const starts = rate ? rate.max - meter.started : Infinity;
  // A start that lies ahead is yet to be corrected to about now.
  if (starts <= 0) return { count: 0, heldBackBy: 'rate', until: Math.min(meter.firstStart!, now) + rate!.per };
  const count = Math.min(concurrency - meter.running, starts);
  return count > 0 ? { count } : { count: 0, heldBackBy: 'concurrency' };
}

/** A row for a claim has a token, and one for a meter has none. */
interface Row extends Omit<Meter, 'running'> {
  readonly id: string;
  readonly token: string | null;
  readonly isExpired: number;
}

/** One statement, which must come after the read of `places`. What it misses can then only make the claim fail. */
export async function readMeters(
  connection: Connection,
  throttle: string,
  rules: Rules,
  places: readonly Place[],
  groupIds: readonly string[],
): Promise<Readings> {
  const byPeriod = new Map<number, string[]>();
  for (const groupId of [WHOLE, ...groupIds]) {
    const period = rules.of(groupId).rate?.per ?? 0;
    if (byPeriod.has(period)) byPeriod.get(period)!.push(groupId);
    else byPeriod.set(period, [groupId]);
  }
  const rows = await connection.select<Row>((sql) =>
    [claimsSql(sql, places), ...Array.from(byPeriod, ([period, ids]) => marksSql(sql, throttle, period, ids))].join(
      '\nUNION ALL ',
    ),
  );

  const meters = new Map<string, Meter>();
  const claims = new Map<string, Row>();
  for (const row of rows) {
    if (row.token === null) meters.set(row.id, { ...row, running: 0 });
    else claims.set(row.id, row);
  }
  const live = places.filter(({ id, token }) => claims.get(id)?.token === token);
  for (const groupId of live.flatMap((place) => [WHOLE, place.groupId])) {
    if (!meters.has(groupId)) meters.set(groupId, { ...UNUSED });
    meters.get(groupId)!.running++;
  }
  return { meters, places: live, expired: live.filter(({ id }) => claims.get(id)!.isExpired) };
}

function claimsSql(sql: Sql, places: readonly Place[]): string {
  const none = 'CAST(NULL AS float)';
  const isExpired = flag(`p.lease_until <= ${sql.now}`);
  const columns = { id: 'p.id', token: 'p.token', isExpired, started: none, firstStart: none, heldUntil: none };
  const ids = places.map(({ id }) => id);
  return `SELECT ${selectList(columns)} FROM ${sql.lookup('pending', 'p', 'candidates')}
    WHERE ${sql.among('p.id', 'id', ids)} AND p.token IS NOT NULL`;
}

function marksSql(sql: Sql, throttle: string, period: number, groupIds: readonly string[]): string {
  const ofGroup = (groupId: string): string => {
    const columns = {
      id: groupId,
      marks: COUNT,
      started: period > 0 ? 'CAST(sum(m.starts) AS float)' : 'CAST(0 AS float)',
      firstStart: sql.millis('min(CASE WHEN m.starts > 0 THEN m.marked_at END)'),
      lastHold: 'max(CASE WHEN m.starts = 0 THEN m.marked_at END)',
    };
    return `SELECT ${selectList(columns)} FROM ${sql.lookup('throttle_mark', 'm')}
      WHERE m.throttle = ${sql.value('name', throttle)} AND m.group_id = ${groupId}
        AND m.expires_at > ${sql.now} AND m.marked_at > ${sql.value('fromNow', -period)}`;
  };
  return `SELECT g.id, NULL, 0, g.started, g."firstStart", CASE WHEN g."lastHold" > ${sql.now} THEN ${sql.millis('g."lastHold"')} END
    FROM (${sql.forEach('id', groupIds, ofGroup)}) g WHERE g.marks > 0`;
}
