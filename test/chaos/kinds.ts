// What a producer sends, and how often.
import type { EntityManager } from 'typeorm';
import type { EnqueueOptions, JobDefinition, MessageDefinition, Messaging } from 'typeorm-outbox';
import * as contracts from './contracts';
import type { Work } from './contracts';
import { settings } from './inside-child';
import type { Random } from './random';

export interface Item extends EnqueueOptions {
  payload: Work;
}

interface Choices {
  random: Random;
  /** Every key begins with it. */
  epoch: string;
  /** How many messages this producer has sent. */
  committed: number;
  /** One of `count` ordering keys. */
  orderingKey(count: number): string;
}

export interface Kind {
  type: { name: string };
  /** Of every 100 messages. */
  share: number;
  isThrottled?: boolean;
  vary?(item: Item, choices: Choices): void;
  send(messaging: Messaging, tx: EntityManager, items: Item[]): Promise<string[]>;
}

function message(type: MessageDefinition<Work>, share: number, vary?: Kind['vary']): Kind {
  return { type, share, vary, send: (messaging, tx, items) => messaging.queue(tx).enqueueMany(type, items) };
}

function continuedJob(type: JobDefinition<Work>, share: number): Kind {
  const send: Kind['send'] = (messaging, tx, items) =>
    Promise.all(
      items.map(({ payload, entityId }) => {
        const continueWith = { job: contracts.Continuation, params: { uid: payload.uid } };
        return messaging.jobs(tx).schedule(type, payload, { entityId, continueWith });
      }),
    );
  return { type, share, send };
}

const inOrder: Kind['vary'] = (item, { orderingKey }) => (item.orderingKey = orderingKey(20));

/** The keys move on with the run, so that there are always new ones to race for as well as old ones to repeat. */
function repeatable(item: Item, { random, epoch, committed }: Choices): void {
  // Few are shared, since two transactions that take several in different orders deadlock, which costs a second.
  const owner = random.chance(0.2) ? 'shared' : settings.name;
  item.idempotencyKey = `${epoch}/${owner}/${Math.floor(committed / 40) + random.between(0, 5)}`;
  item.idempotencyWindow = settings.keepForMs;
}

function someInOrder(item: Item, { random, orderingKey }: Choices): void {
  if (random.chance(0.15)) item.orderingKey = orderingKey(20);
}

function inGroups(item: Item, { random }: Choices): void {
  item.group = item.payload.group = random.pick(contracts.GROUPS);
  if (random.chance(0.1)) item.delay = random.between(1, 500);
}

export const KINDS: Kind[] = [
  message(contracts.Plain, 42, (item, { random }) => {
    if (random.chance(0.05)) item.delay = random.between(1, 500);
    if (random.chance(0.05)) item.priority = random.between(-2, 2);
  }),
  message(contracts.Transactional, 12, ({ payload }, { random }) => (payload.echoes = random.chance(0.1))),
  message(contracts.Ordered, 6, inOrder),
  message(contracts.OrderedTransactional, 4, inOrder),
  message(contracts.Keyed, 6, (item, { random, epoch }) => {
    item.key = `${epoch}/${random.between(1, 30)}`;
    item.onConflict = random.pick(['ignore', 'replace'] as const);
  }),
  message(contracts.Doomed, 2),
  continuedJob(contracts.Step, 3),
  continuedJob(contracts.TransactionalStep, 1),
  message(contracts.Batched, 8, someInOrder),
  message(contracts.Idempotent, 4, repeatable),
  { ...message(contracts.Paced, 1, inGroups), isThrottled: true },
  {
    ...message(contracts.Capped, 1, (item, choices) => {
      someInOrder(item, choices);
      inGroups(item, choices);
    }),
    isThrottled: true,
  },
  {
    type: contracts.Happened,
    share: 8,
    vary(item, choices) {
      if (choices.random.chance(0.3)) item.orderingKey = choices.orderingKey(5);
      else if (choices.random.chance(0.5)) repeatable(item, choices);
    },
    send: (messaging, tx, items) => messaging.queue(tx).publishMany(contracts.Happened, items),
  },
  {
    type: contracts.Saga,
    share: 2,
    send(messaging, tx, items) {
      const starts = items.map(({ payload, entityId }) => ({ params: payload, entityId }));
      return messaging.jobs(tx).scheduleMany(contracts.Saga, starts);
    },
  },
];
