import type { GroupWalk } from '../storage/records';

/** A turn writes a row for each group, and SQL Server limits the parameters of a statement. */
const MAX_GROUPS = 400;
const MAX_HEADS = 5000;

/**
 * Chooses how many groups, and how many rows of each, the next scan reads. It goes by what the last scan found, so that
 * a claim reads about as many rows as it can take.
 */
export class WalkSizer {
  /** How many groups had something to give. */
  private open = 1;
  /** How many had not. */
  private idle = 0;

  next(wanted: number, mostPerGroup: number): Pick<GroupWalk, 'groups' | 'each'> {
    const groups = Math.min(Math.min(wanted, 2 * this.open + 8) + 2 * this.idle + 1, MAX_GROUPS);
    const each = Math.min(Math.ceil(wanted / this.open), mostPerGroup, Math.floor(MAX_HEADS / groups));
    return { groups, each: Math.max(each, 1) };
  }

  /** Returns whether a group may get more than one start, which would be unfair if many were yet to be seen. */
  learn(asked: number, visited: number, open: number): boolean {
    const hasSeenMost = visited < asked || (visited === MAX_GROUPS && open < visited / 2);
    this.open = hasSeenMost ? Math.max(open, 1) : Infinity;
    this.idle = visited - open;
    return hasSeenMost;
  }
}
