import type { GroupHeads } from '../storage/records';
import type { Lane, State } from './state';

// The rules of fairness, as pure functions.

export interface Chosen {
  readonly id: string;
  readonly groupId: string;
}

/** A group that has messages which are due, with how many its own limits let start. */
export interface WaitingGroup extends GroupHeads {
  readonly room: number;
}

/** Deals `most` starts to the groups in their order, one each in a round, and within the limit of each type. */
export function deal(
  groups: readonly WaitingGroup[],
  most: number,
  rounds: number,
  ofType: ReadonlyMap<string, number>,
): Chosen[] {
  const chosen: Chosen[] = [];
  const left = new Map(ofType);
  let players = groups.map((group) => ({ group, next: 0 }));
  for (let round = 0; round < rounds && players.length > 0; round++) {
    players = players.filter((player) => {
      const { groupId, heads, room } = player.group;
      while (player.next < heads.length && !left.get(heads[player.next]!.type)) player.next++;
      const head = heads[player.next++];
      if (!head || round >= room || chosen.length >= most) return false;
      left.set(head.type, left.get(head.type)! - 1);
      chosen.push({ id: head.id, groupId });
      return true;
    });
  }
  return chosen;
}

/** Whether a walk from one group to another, in the order of ids and round again from the lowest, has met a third. */
export function hasPassed(from: string, to: string, point: string): boolean {
  return from < to ? from < point && point <= to : from < point || point <= to;
}

/** The lanes that have asked for a share, and have waited longer than this one. */
export function creditorsOf({ lanes }: State, key: string, now: number): Lane[] {
  const servedAt = lanes[key]?.servedAt ?? 0;
  return Object.entries(lanes).flatMap(([other, lane]) =>
    other !== key && (lane.wantsUntil ?? 0) > now && lane.servedAt < servedAt ? lane : [],
  );
}
