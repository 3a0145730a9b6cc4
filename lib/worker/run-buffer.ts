import type { Quarantine } from './quarantine';
import type { Requirements } from './requirements';

/** A queue is rebuilt once it has this many more dead entries than live ones. */
const MAX_DEAD_SURPLUS = 16;

export interface BufferedRun {
  readonly requirements: Requirements;
  /** Rises with each run that is made, and so gives the order of arrival. */
  readonly number: number;
  readonly isWaiting: boolean;
}

/**
 * The runs that have the same requirements, oldest first from the index `next` on. A run can stop waiting from any place
 * in the queue, as when it is cancelled. Its entry stays until the front reaches it, so that no removal has to search.
 */
interface Queue<Run> {
  readonly requirements: Requirements;
  runs: (Run | undefined)[];
  next: number;
  /** How many of its runs still wait. */
  size: number;
}

/**
 * The claimed runs of one consumer that wait to start, in order. They are queued by their requirements, so a run that
 * cannot start holds up only the runs that need the same.
 */
export class RunBuffer<Run extends BufferedRun> {
  size = 0;
  private readonly queues = new Map<Requirements, Queue<Run>>();

  add(run: Run): void {
    const { requirements } = run;
    let queue = this.queues.get(requirements);
    if (!queue) {
      queue = { requirements, runs: [], next: 0, size: 0 };
      this.queues.set(requirements, queue);
    }
    if (queue.runs.length > 2 * queue.size + MAX_DEAD_SURPLUS) {
      queue.runs = queue.runs.filter((other) => other?.isWaiting);
      queue.next = 0;
    }
    queue.runs.push(run);
    queue.size++;
    this.size++;
  }

  /** Call it once the run's `isWaiting` has turned false. */
  remove({ requirements }: Run): void {
    const queue = this.queues.get(requirements)!;
    queue.size--;
    this.size--;
    // Entries are cleared as the front passes them, so that the payloads of finished runs can be collected.
    while (queue.next < queue.runs.length && !queue.runs[queue.next]?.isWaiting) queue.runs[queue.next++] = undefined;
  }

  /** The oldest run that has room under its type's limit, can do with the spare connections, and is admitted. */
  first(spareConnections: number, quarantine: Pick<Quarantine, 'admits'>, onlyOnDemand: boolean): Run | undefined {
    let first: Run | undefined;
    for (const { requirements, runs, next, size } of this.queues.values()) {
      if (size === 0 || (first && first.number < runs[next]!.number)) continue;
      const { connection, typeLimit, suspicion, isOnDemand } = requirements;
      const hasRoom = (!connection || spareConnections > 0) && typeLimit?.free !== 0;
      if (hasRoom && quarantine.admits(suspicion) && (isOnDemand || !onlyOnDemand)) first = runs[next];
    }
    return first;
  }

  /** How many waiting runs have requirements that pass the test. */
  count(test: (requirements: Requirements) => boolean): number {
    let count = 0;
    for (const { requirements, size } of this.queues.values()) if (size > 0 && test(requirements)) count += size;
    return count;
  }
}
