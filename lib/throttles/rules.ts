import { NIL } from 'uuid';
import type { Limits, LimitsOverride, ThrottleOptions, ThrottleOverride } from '../contracts/throttles';
import { groupIdOf } from '../enqueue/groups';
import type { Connection } from '../storage/connection';
import { readJson } from '../support/read-json';

/** Stands for the throttle as a whole, where a group's id could. */
export const WHOLE = NIL;

/** An operator's override, of one group or else of the whole throttle. */
export interface Override {
  readonly group: string | null;
  readonly limits: ThrottleOverride<number>;
}

/** The limits that hold for a throttle: the code's, with the overrides applied. */
export class Rules {
  readonly whole: Limits<number>;
  readonly perGroup: Limits<number>;
  private readonly ofGroups = new Map<string, Limits<number>>();

  constructor(declared: ThrottleOptions<number>, overrides: readonly Override[] = []) {
    const general = overrides.find(({ group }) => group === null)?.limits;
    this.whole = overridden(declared, general);
    this.perGroup = overridden(declared.perGroup, general?.perGroup);
    for (const { group, limits } of overrides) {
      if (group !== null) this.ofGroups.set(groupIdOf(group), overridden(this.perGroup, limits));
    }
  }

  of(groupId: string): Limits<number> {
    return groupId === WHOLE ? this.whole : (this.ofGroups.get(groupId) ?? this.perGroup);
  }

  /** The most that one turn could ever give to any one group. */
  get mostPerGroup(): number {
    return this.ofGroups.size > 0 ? Infinity : mostOf(this.perGroup);
  }
}

export function mostOf({ concurrency = Infinity, rate }: Limits<number>): number {
  return Math.min(concurrency, rate?.max ?? Infinity);
}

function overridden(base: Limits<number> = {}, override: LimitsOverride<number> = {}): Limits<number> {
  const { concurrency = base.concurrency, rate = base.rate } = override;
  return { ...(concurrency && { concurrency }), ...(rate && { rate }) };
}

export async function readOverrides(connection: Connection, throttle: string): Promise<Override[]> {
  const rows = await connection.select<{ group: string | null; limits: string }>(
    (sql) => `SELECT r.group_name AS "group", ${sql.json('r.limits')} AS limits
      FROM ${sql.lookup('throttle_rule', 'r')} WHERE r.throttle = ${sql.value('name', throttle)}`,
  );
  return rows.map(({ group, limits }) => ({ group, limits: readJson(limits) as Override['limits'] }));
}
