import type { ThrottleGroup, ThrottleInfo, ThrottleOptions, ThrottleUse } from '../contracts/throttles';
import { textIn } from '../enqueue/extras';
import { groupIdOf } from '../enqueue/groups';
import type { Connection } from '../storage/connection';
import { compare } from '../support/text';
import { roomOf } from './meters';
import { WHOLE } from './rules';
import { readDeclared, readUsage, scopesOf, type ThrottleBacklog, type Declared, type Usage } from './usage';

const BUSIEST = 20;

/** The throttles that live workers declare, and those with these names. It reads all that is due of their types. */
export async function reportThrottles(
  connection: Connection,
  alsoNamed: readonly string[] = [],
): Promise<ThrottleInfo[]> {
  const reports: ThrottleInfo[] = [];
  for (const declared of await readDeclared(connection, alsoNamed)) {
    reports.push(await describe(connection, declared, await readUsage(connection, declared)));
  }
  return reports;
}

async function describe(connection: Connection, declared: Declared, usage: Usage): Promise<ThrottleInfo> {
  const { now, overrides, rules, state, backlogs, meters } = usage;
  const due = new Map<string, number>();
  for (const { groupId, count } of backlogs) {
    for (const id of scopesOf(groupId)) due.set(id, (due.get(id) ?? 0) + count);
  }
  const useOf = (id: string): ThrottleUse => {
    const { running, started, heldUntil } = meters.get(id)!;
    const { heldBackBy } = roomOf(rules.of(id), meters.get(id), now);
    return {
      running,
      started,
      due: due.get(id) ?? 0,
      heldBackBy,
      heldUntil: heldUntil ? new Date(heldUntil) : undefined,
    };
  };

  const load = (id: string): number => meters.get(id)!.running + (due.get(id) ?? 0);
  const busiest = [...meters.keys()]
    .filter((id) => id !== WHOLE && load(id) > 0)
    .sort((a, b) => load(b) - load(a))
    .slice(0, BUSIEST);
  const groups: ThrottleGroup[] = [];
  for (const id of busiest) {
    const running = state.places.flatMap((place) => (place.groupId === id ? place.id : []));
    const group = await nameOf(
      connection,
      id,
      running.at(-1),
      backlogs.find(({ groupId }) => groupId === id),
    );
    groups.push({ group, limits: rules.of(id), ...useOf(id) });
  }
  const hasGroupLimits = Object.keys(rules.perGroup).length > 0;
  const limits: ThrottleOptions<number> = { ...rules.whole, ...(hasGroupLimits && { perGroup: rules.perGroup }) };
  return {
    ...declared,
    ...useOf(WHOLE),
    limits,
    longestWait: backlogs.reduce((most, { oldestAt }) => Math.max(most, now - oldestAt), 0),
    override: overrides.find(({ group }) => group === null)?.limits,
    groupOverrides: overrides
      .flatMap(({ group, limits }) => (group === null ? [] : { group, limits }))
      .sort((a, b) => compare(a.group, b.group)),
    groups,
  };
}

/** Only the digest of a group is filed, so its name comes from one of its messages. */
async function nameOf(
  connection: Connection,
  groupId: string,
  running: string | undefined,
  backlog: ThrottleBacklog | undefined,
): Promise<string | undefined> {
  if (groupId === groupIdOf(undefined)) return undefined;
  const [body] = await connection.select<{ tenantId: string | null; extras: string | null }>((sql) => {
    const id = running
      ? sql.value('id', running)
      : `(SELECT t.id FROM ${sql.lookup('pending', 't', 'background')}
          WHERE t.stream = ${sql.value('name', backlog!.stream)} AND t.type = ${sql.value('name', backlog!.type)}
            AND t.parked = '0' AND t.group_id = ${sql.value('id', groupId)} ORDER BY ${sql.rank('t')} DESC ${sql.first(1)})`;
    return `SELECT b.tenant_id AS "tenantId", ${sql.json('b.extras')} AS extras
      FROM ${sql.lookup('body', 'b', 'background')} WHERE b.id = ${id}`;
  });
  // Its last message may have gone meanwhile.
  return body ? (textIn(body.extras, 'group') ?? body.tenantId ?? undefined) : groupId;
}
