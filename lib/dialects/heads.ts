import type { GroupHeads } from '../storage/records';

/**
 * A row that a walk over throttle groups has found. A row with no id only says that the walk has visited the group,
 * which may have nothing to claim.
 */
export type Head = readonly [groupId: string, id: string | null, type: string];

export function toGroups(heads: readonly Head[]): GroupHeads[] {
  const groups = new Map<string, GroupHeads['heads'][number][]>();
  for (const [groupId, id, type] of heads) {
    if (!groups.has(groupId)) groups.set(groupId, []);
    if (id) groups.get(groupId)!.push({ id, type });
  }
  return Array.from(groups, ([groupId, heads]) => ({ groupId, heads }));
}
