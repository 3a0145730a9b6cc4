// Writes new messages. Keys are always taken in sorted order, so that two callers with the same keys cannot deadlock.
import { slices, toBatches } from '../support/batch-queue';
import { compare } from '../support/text';
import { atomically, type Connection, type Connections, type Session, type Written } from './connection';
import type { Content, NewMessage, Published } from './records';

/** The most characters of content for one statement. */
const MAX_BATCH_LENGTH = 16 * 1024 * 1024;

export function contentLength({ payload, metadata, extras }: Content): number {
  return (payload?.length ?? 0) + (metadata?.length ?? 0) + (extras?.length ?? 0);
}

/** Writes all of the messages or none. Resolves with an id for each, which is another message's if its key was taken. */
export async function enqueueMessages(
  connections: Connections,
  session: Session,
  messages: readonly NewMessage[],
): Promise<string[]> {
  if (messages.some(({ idempotency }) => idempotency)) {
    return (await writeByRoutine(connections, session, messages, false)).ids;
  }
  const direct = connections.in(session);
  if (direct.admit) await direct.admit(messages);
  const batches = inLockOrder(messages, direct.batchSize);
  // One statement is atomic by itself, and needs no transaction of ours.
  const waitingIds = await (batches.length > 1
    ? atomically(connections, session, (connection) => writeBatches(connection, batches))
    : writeBatches(direct, batches));
  return messages.map(({ id }) => waitingIds.get(id) ?? id);
}

/** Writes messages that have no idempotency key, in a transaction that is already open. */
export async function writeMessages(connection: Connection, messages: readonly NewMessage[]): Promise<void> {
  await writeBatches(connection, inLockOrder(messages, connection.batchSize));
}

/** Writes events, or messages of which some have an idempotency key. A single one takes a single round trip. */
export async function writeByRoutine(
  connections: Connections,
  session: Session,
  messages: readonly NewMessage[],
  areEvents: boolean,
): Promise<Published> {
  const direct = connections.in(session);
  if (direct.admit) await direct.admit(messages);
  const written = await (messages.length === 1
    ? direct.writeEach(messages, areEvents)
    : atomically(connections, session, (connection) => reserveThenWrite(connection, messages, areEvents)));
  const holders = new Map(written.map(({ asked, holder }) => [asked, holder]));
  return {
    ids: messages.map(({ id }) => holders.get(id) ?? id),
    streams: [...new Set(written.flatMap(({ streams }) => streams?.split('\n') ?? []))].filter(Boolean),
  };
}

/** Takes the idempotency keys in a step of their own, so that the keys can be sorted while the messages keep their order. */
async function reserveThenWrite(
  connection: Connection,
  messages: readonly NewMessage[],
  areEvents: boolean,
): Promise<Written[]> {
  const keyed = messages.filter(({ idempotency }) => idempotency);
  keyed.sort((a, b) => compare(a.idempotency!.key, b.idempotency!.key) || compareTenants(a, b));
  const written: Written[] = [];
  for (const batch of slices(keyed, connection.batchSize)) written.push(...(await connection.reserveKeys(batch)));

  const repeats = new Set(written.flatMap(({ asked, holder }) => (asked === holder ? [] : asked)));
  const fresh = messages
    .filter(({ id }) => !repeats.has(id))
    .map((message) => ({ ...message, idempotency: undefined }));
  const batches = inLockOrder(fresh, connection.batchSize);
  if (areEvents) {
    for (const batch of batches) written.push(...(await connection.writeEach(batch, true)));
  } else {
    for (const [asked, holder] of await writeBatches(connection, batches)) written.push({ asked, holder });
  }
  return written;
}

/**
 * Divides messages into statements of bounded size. Those with a `key` come first, sorted. The sort is stable, so the
 * messages of one key keep their order, as do all those with none.
 */
function inLockOrder(messages: readonly NewMessage[], maxCount: number): NewMessage[][] {
  const keyed = messages.filter(({ key }) => key !== null);
  keyed.sort((a, b) => compare(a.type, b.type) || compare(a.key!, b.key!) || compareTenants(a, b));
  const ordered = keyed.length === 0 ? messages : keyed.concat(messages.filter(({ key }) => key === null));
  return toBatches(ordered, { maxCount, maxLength: MAX_BATCH_LENGTH, lengthOf: contentLength });
}

/** For each message whose `key` was taken, resolves with the id of the message that waits under that key. */
async function writeBatches(connection: Connection, batches: readonly NewMessage[][]): Promise<Map<string, string>> {
  const waitingIds = new Map<string, string>();
  for (const batch of batches) {
    for (const { asked, waiting } of await connection.enqueue(batch)) waitingIds.set(asked, waiting);
  }
  return waitingIds;
}

function compareTenants(a: NewMessage, b: NewMessage): number {
  return compare(a.tenantId ?? '', b.tenantId ?? '');
}
