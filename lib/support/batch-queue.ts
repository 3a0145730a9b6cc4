import { setImmediate } from './timers';

/** How much one batch may hold. */
export interface BatchLimits<Item> {
  readonly maxCount: number;
  /** The characters that a batch may hold. An item that is longer goes by itself. */
  readonly maxLength?: number;
  readonly lengthOf?: (item: Item) => number;
}

/** Divides items into batches within the limits, and keeps their order. */
export function toBatches<Item>(items: readonly Item[], limits: BatchLimits<Item>): Item[][] {
  const batches: Item[][] = [];
  for (let start = 0; start < items.length; start += batches.at(-1)!.length)
    batches.push(items.slice(start, endOfBatch(items, start, limits)));
  return batches;
}

/** Divides items into batches of `size`, and a last one of those that are left. */
export function slices<Item>(items: readonly Item[], size: number): Item[][] {
  return toBatches(items, { maxCount: size });
}

/**
 * Gathers items, and sends them in batches, one batch at a time. There is no delay to tune: the first batch holds what
 * was added in one turn of the event loop, and what is added while a batch is under way joins the next.
 */
export class BatchQueue<Item> {
  private readonly waiting: Item[] = [];
  private isBusy = false;

  constructor(
    private readonly limits: BatchLimits<Item>,
    /** It must not reject. */
    private readonly send: (batch: Item[]) => Promise<void>,
  ) {}

  add(item: Item): void {
    this.waiting.push(item);
    if (this.isBusy) return;
    this.isBusy = true;
    setImmediate(() => void this.sendAll());
  }

  private async sendAll(): Promise<void> {
    const { waiting, limits } = this;
    while (waiting.length > 0) await this.send(waiting.splice(0, endOfBatch(waiting, 0, limits)));
    this.isBusy = false;
  }
}

/** The index after the last item of the batch that begins at `start`. A batch has at least one item. */
function endOfBatch<Item>(items: readonly Item[], start: number, limits: BatchLimits<Item>): number {
  const { maxCount, maxLength = Infinity, lengthOf } = limits;
  const last = Math.min(start + maxCount, items.length);
  if (!lengthOf) return last;
  let length = lengthOf(items[start]!);
  for (let end = start + 1; end < last; end++) {
    length += lengthOf(items[end]!);
    if (length > maxLength) return end;
  }
  return last;
}
