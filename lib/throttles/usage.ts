import { isDeepStrictEqual } from 'node:util';
import type { ThrottleInfo } from '../contracts/throttles';
import type { Connection } from '../storage/connection';
import { COUNT, selectList } from '../storage/sql';
import { isClaimable } from '../storage/streams';
import { slices } from '../support/batch-queue';
import { liveWorkers } from '../worker/details';
import { readMeters, UNUSED, type Meter } from './meters';
import { readOverrides, Rules, WHOLE, type Override } from './rules';
import { parseState, throttleColumns, type State, type ThrottleRow } from './state';

const METERS_PER_READ = 2000;

export type Declared = Pick<ThrottleInfo, 'name' | 'definitions' | 'types' | 'ignoredBy'>;

/** The due messages of one stream, type and group. The group is null for those that are not yet filed. */
export interface ThrottleBacklog {
  readonly stream: string;
  readonly type: string;
  readonly groupId: string | null;
  readonly count: number;
  readonly oldestAt: number;
}

/** A throttle at one moment, by the database's clock. */
export interface Usage {
  readonly name: string;
  readonly now: number;
  readonly overrides: readonly Override[];
  readonly rules: Rules;
  readonly state: State;
  readonly backlogs: readonly ThrottleBacklog[];
  /** For {@link WHOLE}, and for each group that waits or has had a place since the last turn. */
  readonly meters: ReadonlyMap<string, Meter>;
}

/** The throttles that live workers declare, and those with these names. */
export async function readDeclared(connection: Connection, alsoNamed: readonly string[] = []): Promise<Declared[]> {
  const workers = (await liveWorkers(connection)).sort((a, b) => b.startedAt - a.startedAt);
  const uses = workers.flatMap(({ instanceId, throttles = [] }) =>
    throttles.map(([type, { kind, name, ...limits }]) => ({ instanceId, type, name, limits })),
  );
  const names = unique([...uses.map((use) => use.name), ...alsoNamed]).sort();
  return names.map((name) => {
    const own = uses.filter((use) => use.name === name);
    const definitions = own
      .filter((use, index) => own.findIndex(({ limits }) => isDeepStrictEqual(limits, use.limits)) === index)
      .map(({ limits }) => {
        const instanceIds = unique(own.flatMap((use) => (isDeepStrictEqual(limits, use.limits) ? use.instanceId : [])));
        return { limits, instanceIds };
      });
    const types = unique(own.map(({ type }) => type)).sort();
    const ignoring = workers.filter(({ types: handled, throttles = [] }) =>
      types.some(
        (type) => handled.includes(type) && !throttles.some(([t, throttle]) => t === type && throttle.name === name),
      ),
    );
    return { name, definitions, types, ignoredBy: unique(ignoring.map((worker) => worker.instanceId)) };
  });
}

/** It reads all that is due of the throttle's types. */
export async function readUsage(connection: Connection, { name, definitions, types }: Declared): Promise<Usage> {
  const overrides = await readOverrides(connection, name);
  const rules = new Rules(definitions[0]?.limits ?? {}, overrides);
  const backlogs = await readBacklogs(connection, types);
  const [row] = await connection.select<ThrottleRow & { now: number }>(
    (sql) => `SELECT ${selectList({ ...throttleColumns(sql, name), now: sql.millis(sql.now) })}`,
  );
  const state = parseState(row!.state);
  const groupIds = unique([WHOLE, ...[...backlogs, ...state.places].flatMap(({ groupId }) => groupId ?? [])]);
  const meters = new Map<string, Meter>();
  for (const ids of slices(groupIds, METERS_PER_READ)) {
    const ofGroups = ids.filter((id) => id !== WHOLE);
    const read = await readMeters(connection, name, rules, state.places, ofGroups);
    for (const id of ids) meters.set(id, read.meters.get(id) ?? UNUSED);
  }
  return { name, now: row!.now, overrides, rules, state, backlogs, meters };
}

/** The meters that a message of this group counts in. */
export function scopesOf(groupId: string | null): string[] {
  return groupId ? [WHOLE, groupId] : [WHOLE];
}

async function readBacklogs(connection: Connection, types: readonly string[]): Promise<ThrottleBacklog[]> {
  if (types.length === 0) return [];
  return connection.select(
    (sql) => `SELECT t.stream, t.type, t.group_id AS "groupId", ${COUNT} AS "count",
        ${sql.millis('min(t.available_at)')} AS "oldestAt"
      FROM ${sql.scan('pending', 't', 'background')} WHERE ${sql.among('t.type', 'name', types)} AND ${isClaimable(sql)}
      GROUP BY t.stream, t.type, t.group_id`,
  );
}

function unique(texts: readonly string[]): string[] {
  return [...new Set(texts)];
}
