// A web host. Each message is recorded in the application's own table `intent`, in the transaction that enqueues it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { EntityManager } from 'typeorm';
import { createMessaging } from 'typeorm-outbox';
import { dataSource, expose, insert, log, onOrder, persist, query, settings, tell } from './inside-child';
import { KINDS, type Item, type Kind } from './kinds';
import { Random } from './random';

/** A limit is only put to the test by a burst, so in every 30 transactions each throttled type has one to itself. */
const BURST_CYCLE = 30;
const LARGEST_TRANSACTION = 80;

class ChangeOfMind extends Error {}

const random = new Random(`${settings.seed}/${settings.life}`);
const messaging = createMessaging({ dataSource });
const mix = KINDS.flatMap((kind) => Array<Kind>(kind.share).fill(kind));
const bursts = KINDS.filter(({ isThrottled }) => isThrottled);
let target = 0;
let committed = 0;
let transactions = 0;

function createItem(kind: Kind, uid: string): Item {
  const item: Item = { payload: { uid, failsOnce: random.chance(0.02) }, entityId: uid };
  const epoch = uid.split(':')[0]!;
  // An ordering key has one producer, which gives it a known order. Both producers compete for the other keys.
  const orderingKey = (count: number) => `${epoch}/${settings.name}/${kind.type.name}/${random.between(1, count)}`;
  kind.vary?.(item, { random, epoch, committed, orderingKey });
  return item;
}

/** Writes `count` messages and their intents. A part is what commits or rolls back as one. */
async function writePart(tx: EntityManager, part: string, count: number, position: number): Promise<void> {
  const burst = bursts[transactions % BURST_CYCLE];
  const kinds = Array.from({ length: count }, () => burst ?? random.pick(mix));
  const intents: unknown[][] = [];
  for (const kind of new Set(kinds)) {
    const items = kinds.filter((k) => k === kind).map((_, i) => createItem(kind, `${part}#${intents.length + i}`));
    const ids = await kind.send(messaging, tx, items);
    items.forEach(({ payload: { uid, echoes = false }, orderingKey, idempotencyKey }, i) => {
      intents.push([uid, kind.type.name, ids[i], orderingKey ?? null, position++, echoes, idempotencyKey ?? null]);
    });
  }
  await insert(tx, 'intent', intents);
}

async function abandonPart(tx: EntityManager, part: string): Promise<never> {
  const count = random.between(1, 20);
  await writePart(tx, part, count, 0);
  log({ event: 'rolledBack', part, count });
  throw new ChangeOfMind();
}

function ignoreChangeOfMind(error: unknown): void {
  if (!(error instanceof ChangeOfMind)) throw error;
}

async function transact(name: string): Promise<void> {
  let count = 0;
  let part = '';
  const total = await dataSource.transaction(async (tx) => {
    // The lock also waits out a COMMIT of ours whose answer was lost, so the count is exact.
    const [row] = await query(tx, 'SELECT committed FROM producer WHERE name = $1 FOR UPDATE', [settings.name]);
    count = Math.min(random.between(1, LARGEST_TRANSACTION), target - row.committed);
    if (count <= 0) return row.committed;
    part = `${Math.floor(row.committed / settings.epochSize)}:${name}`;
    if (random.chance(0.1)) await abandonPart(tx, part);
    if (random.chance(0.15)) await tx.transaction((inner) => abandonPart(inner, `${part}s`)).catch(ignoreChangeOfMind);
    const write = (manager: EntityManager) => writePart(manager, part, count, row.committed);
    await (random.chance(0.15) ? tx.transaction(write) : write(tx));
    await query(tx, 'UPDATE producer SET committed = committed + $1 WHERE name = $2', [count, settings.name]);
    expose('SIGKILL');
    return row.committed + count;
  });
  committed = total;
  if (count <= 0) return;
  transactions++;
  log({ event: 'committed', part, count });
}

async function main(): Promise<void> {
  onOrder((order) => {
    if (order.type === 'produceUpTo') target = order.count;
  });
  await persist(() => dataSource.initialize());
  tell('ready');
  for (let number = 0; ;) {
    if (committed < target) await persist(() => transact(`${settings.life}/${number++}`).catch(ignoreChangeOfMind));
    await sleep(random.between(0, 20));
  }
}

void main();
