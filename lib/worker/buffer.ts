import type { Needs } from './needs';
import type { Quarantine } from './quarantine';

export interface Waiter {
  readonly needs: Needs;
  /** Its place in the order of arrival. */
  readonly number: number;
  readonly isWaiting: boolean;
}

/** Those that need the same, oldest first from `next` on. Some of them have stopped waiting. */
interface Line<T> {
  readonly needs: Needs;
  waiters: (T | undefined)[];
  next: number;
  size: number;
}

/** The runs that wait to start, in order. One that cannot start holds up only those that need the same. */
export class Buffer<T extends Waiter> {
  size = 0;
  private readonly lines: Line<T>[] = [];

  add(waiter: T): void {
    const { needs } = waiter;
    const line = this.lineOf(needs) ?? this.lines[this.lines.push({ needs, waiters: [], next: 0, size: 0 }) - 1]!;
    if (line.waiters.length > 2 * line.size + 16) {
      line.waiters = line.waiters.filter((other) => other?.isWaiting);
      line.next = 0;
    }
    line.waiters.push(waiter);
    line.size++;
    this.size++;
  }

  /** Call it once a waiter has stopped waiting. */
  remove({ needs }: T): void {
    const line = this.lineOf(needs)!;
    line.size--;
    this.size--;
    while (line.next < line.waiters.length && !line.waiters[line.next]?.isWaiting)
      line.waiters[line.next++] = undefined;
  }

  /** The oldest that can start with so many connections, and that the quarantine admits. */
  first(spare: number, quarantine: Pick<Quarantine, 'admits'>, onlyDirect: boolean): T | undefined {
    let first: T | undefined;
    for (const { needs, waiters, next, size } of this.lines) {
      if (size === 0 || (first && first.number < waiters[next]!.number)) continue;
      const hasRoom = (!needs.connection || spare > 0) && needs.place?.free !== 0 && quarantine.admits(needs.suspicion);
      if (hasRoom && (needs.isDirect || !onlyDirect)) first = waiters[next];
    }
    return first;
  }

  count(test: (needs: Needs) => boolean): number {
    let count = 0;
    for (const { needs, size } of this.lines) if (size > 0 && test(needs)) count += size;
    return count;
  }

  private lineOf(needs: Needs): Line<T> | undefined {
    for (const line of this.lines) if (line.needs === needs) return line;
    return undefined;
  }
}
