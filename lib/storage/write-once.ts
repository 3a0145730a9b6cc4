import { compare, compareTenants, slices, toBatches, writeBatches } from './batches';
import { atomically, type Connection, type Connections, type Written } from './dialect';
import type { NewMessage, Published } from './records';
import type { Session } from './store';

/** Writes events, or messages of which some have an idempotency key. One of either takes one round trip. */
export async function writeOnce(
  connections: Connections,
  session: Session,
  messages: readonly NewMessage[],
  areEvents: boolean,
): Promise<Published> {
  const direct = connections.in(session);
  if (direct.admit) await direct.admit(messages);
  const written = await (messages.length === 1
    ? direct.writeEach(messages, areEvents)
    : atomically(connections, session, (connection) => writeMany(connection, messages, areEvents)));
  const holders = new Map(written.map(({ asked, holder }) => [asked, holder]));
  return {
    ids: messages.map(({ id }) => holders.get(id) ?? id),
    streams: [...new Set(written.flatMap(({ streams }) => streams?.split('\n') ?? []))].filter(Boolean),
  };
}

/** The keys are taken first and sorted, so that two callers cannot deadlock and the messages still keep their order. */
async function writeMany(connection: Connection, all: readonly NewMessage[], areEvents: boolean): Promise<Written[]> {
  const keyed = all.filter(({ idempotency }) => idempotency);
  keyed.sort((a, b) => compare(a.idempotency!.key, b.idempotency!.key) || compareTenants(a, b));
  const written: Written[] = [];
  for (const batch of slices(keyed, connection.batchSize)) written.push(...(await connection.reserveKeys(batch)));

  const repeats = new Set(written.flatMap(({ asked, holder }) => (asked === holder ? [] : asked)));
  const firsts = all.filter(({ id }) => !repeats.has(id)).map((message) => ({ ...message, idempotency: undefined }));
  const batches = toBatches(firsts, connection.batchSize);
  if (areEvents) for (const batch of batches) written.push(...(await connection.writeEach(batch, true)));
  else for (const [asked, holder] of await writeBatches(connection, batches)) written.push({ asked, holder });
  return written;
}
