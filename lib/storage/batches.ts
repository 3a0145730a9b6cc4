import type { Connection } from './dialect';
import type { Content, NewMessage } from './records';

const MAX_BATCH_LENGTH = 16 * 1024 * 1024;

export function contentLength({ payload, metadata, extras }: Content): number {
  return (payload?.length ?? 0) + (metadata?.length ?? 0) + (extras?.length ?? 0);
}

/**
 * Splits messages into statements of bounded size. Keyed messages come first, sorted, so that every caller takes its
 * locks in the same order; the sort is stable, so duplicates and all the rest keep their enqueue order.
 */
export function toBatches(messages: readonly NewMessage[], maxRows: number): NewMessage[][] {
  const keyed = messages.filter(({ key }) => key !== null);
  keyed.sort((a, b) => compare(a.type, b.type) || compare(a.key!, b.key!) || compareTenants(a, b));
  const ordered = keyed.length === 0 ? messages : keyed.concat(messages.filter(({ key }) => key === null));
  return filled(ordered, maxRows, MAX_BATCH_LENGTH, contentLength);
}

/** Splits items into runs of at most `count`, that stay within `maxLength` unless one item alone does not. */
export function filled<T>(items: readonly T[], count: number, maxLength: number, lengthOf: (item: T) => number): T[][] {
  const runs: T[][] = [];
  let length = Infinity;
  for (const item of items) {
    const own = lengthOf(item);
    length += own;
    if (length > maxLength || runs.at(-1)!.length >= count) {
      runs.push([]);
      length = own;
    }
    runs.at(-1)!.push(item);
  }
  return runs;
}

export async function writeMessages(connection: Connection, messages: readonly NewMessage[]): Promise<void> {
  await writeBatches(connection, toBatches(messages, connection.batchSize));
}

/** Resolves with the id that waits in place of each message whose key was taken. */
export async function writeBatches(
  connection: Connection,
  batches: readonly NewMessage[][],
): Promise<Map<string, string>> {
  const waitingIds = new Map<string, string>();
  for (const batch of batches) {
    for (const { asked, waiting } of await connection.enqueue(batch)) waitingIds.set(asked, waiting);
  }
  return waitingIds;
}

export function slices<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

export function compareTenants(a: NewMessage, b: NewMessage): number {
  return compare(a.tenantId ?? '', b.tenantId ?? '');
}

export function compare(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
