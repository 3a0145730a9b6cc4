const neighbours = require('../neighbours');
const { adminQueries } = require('../trials/admin');
const { drain } = require('../trials/drain');
const { enqueueInBulk, enqueueInTransactions } = require('../trials/enqueue');
const { fanOut } = require('../trials/fan-out');
const { reports } = require('../trials/history');
const { idleQueries, latency } = require('../trials/idle');
const { keyCost } = require('../trials/key-cost');
const { sized, US } = require('../work');
const { atMost, ourDrain, over, overBetterPeer, times, TUNED, under, UNTUNED } = require('./parts');

const plainEnqueue = () => enqueueInTransactions({ system: 'outbox', total: 8000 });
const bareDrain = (joinsCommit) => () =>
  drain({ system: 'bare', total: 20_000, settings: { handlers: 16, transactional: true, joinsCommit } });

module.exports = {
  drain: {
    title: 'Drain 100,000 messages, each side tuned',
    unit: 'messages/s',
    charted: true,
    entries: {
      [US]: ourDrain(),
      'graphile-worker': () => drain({ system: 'graphile', total: 100_000, settings: { tuned: true } }),
      'pg-boss': () => drain({ system: 'pgboss', total: 100_000, settings: {} }),
    },
    checks: (r) => [over(r, US, 'graphile-worker', 1.5), over(r, US, 'pg-boss', 2)],
  },
  'no-prefetch': {
    title: 'Drain 20,000 with 24 handlers and no prefetch',
    unit: 'messages/s',
    charted: true,
    entries: {
      [US]: ourDrain({ total: 20_000, settings: UNTUNED }),
      'graphile-worker': () => drain({ system: 'graphile', total: 20_000, settings: {} }),
    },
    checks: (r) => [over(r, US, 'graphile-worker', 3)],
  },
  enqueue: {
    title: 'Enqueue in a business transaction, 16 connections',
    unit: 'transactions/s',
    charted: true,
    entries: {
      [US]: plainEnqueue,
      'graphile-worker': () => enqueueInTransactions({ system: 'graphile', total: 8000 }),
      'pg-boss': () => enqueueInTransactions({ system: 'pgboss', total: 8000 }),
      'pg-boss, no notify': () => enqueueInTransactions({ system: 'pgboss', total: 8000, notify: false }),
    },
    checks: (r) => [overBetterPeer(r, 1.4)],
  },
  bulk: {
    title: 'Bulk enqueue of 100,000',
    unit: 'messages/s',
    charted: true,
    entries: {
      [US]: () => enqueueInBulk({ system: 'outbox', total: 100_000 }),
      'graphile-worker': () => enqueueInBulk({ system: 'graphile', total: 100_000 }),
      'pg-boss': () => enqueueInBulk({ system: 'pgboss', total: 100_000 }),
    },
    checks: (r) => [overBetterPeer(r, 1.2)],
  },
  latency: {
    title: 'Commit to handler on an idle worker',
    unit: 'ms at p50',
    lowerIsBetter: true,
    charted: true,
    entries: {
      [US]: () => latency({ system: 'outbox', settings: UNTUNED }),
      'graphile-worker': () => latency({ system: 'graphile', settings: {} }),
      'pg-boss': () => latency({ system: 'pgboss', settings: {} }),
    },
    checks: (r) => [over(r, US, 'graphile-worker', 1.2, atMost)],
  },
  transactional: {
    title: 'Transactional handlers that insert a row, 16 at a time',
    unit: 'messages/s',
    entries: {
      [US]: ourDrain({ total: 20_000, settings: { handlers: 16, prefetch: 800, transactional: true } }),
      'bare SQL loop': bareDrain(false),
      'bare, ack and COMMIT in one trip': bareDrain(true),
    },
    checks: (r) => [over(r, US, 'bare SQL loop', 0.8), over(r, US, 'bare, ack and COMMIT in one trip', 0.85)],
  },
  batches: {
    title: 'Transactional batches of 500, 4 at a time, a row for each of 100,000',
    unit: 'messages/s',
    isUnreleased: true,
    charted: true,
    entries: {
      [US]: ourDrain({ settings: { handlers: 4, prefetch: 2000, transactional: true, batch: 500 } }),
      'pg-boss': () => drain({ system: 'pgboss', total: 100_000, settings: { transactional: true, batch: 500 } }),
    },
    checks: (r) => [over(r, US, 'pg-boss', 1.8)],
  },
  events: {
    title: 'Publish 20,000 events in business transactions, until 5 subscribers have handled each',
    unit: 'events/s',
    isUnreleased: true,
    isHeavy: true,
    entries: {
      [US]: () => fanOut({ system: 'outbox-events', total: 20_000, settings: { ...TUNED, subscribers: 5 } }),
      'pg-boss': () => fanOut({ system: 'pgboss-events', total: 20_000, settings: { subscribers: 5 } }),
    },
    checks: (r) => [over(r, US, 'pg-boss', 3)],
  },
  publisher: {
    title: 'Publish, or enqueue with an idempotency key, in a business transaction, 16 connections',
    unit: 'transactions/s',
    isUnreleased: true,
    entries: {
      'plain enqueue': plainEnqueue,
      'publish to 10 subscribers': () =>
        enqueueInTransactions({ system: 'outbox-events', total: 8000, subscribers: 10 }),
      'with an idempotency key': () => enqueueInTransactions({ system: 'outbox', total: 8000, idempotent: true }),
    },
    checks: (r) =>
      ['publish to 10 subscribers', 'with an idempotency key'].map((name) => over(r, name, 'plain enqueue', 0.7)),
  },
  crowded: {
    title: 'Drain 100,000 in a crowded database',
    unit: 'messages/s',
    isHeavy: true,
    entries: {
      clean: ourDrain(),
      'beside 1M finished': ourDrain({ beside: neighbours.finished }),
      'beside 500,000 delayed, higher priority': ourDrain({ beside: neighbours.delayed }),
      'beside 500,000 of an unhandled type': ourDrain({ beside: neighbours.unhandled }),
      'beside 100,000 on one ordering key': ourDrain({ beside: neighbours.parked }),
      'started on empty tables': ourDrain({ startsEmpty: true }),
      'with vacuum held back': ourDrain({ during: neighbours.longTransaction }),
    },
    checks: (r) => Object.keys(r).flatMap((name) => (name === 'clean' ? [] : over(r, name, 'clean', 0.75))),
  },
  backlog: {
    title: 'Drain a small and a large backlog',
    unit: 'messages/s',
    isHeavy: true,
    entries: {
      '50,000': ourDrain({ total: 50_000, showsMemory: true }),
      '500,000': ourDrain({ total: 500_000, showsMemory: true }),
    },
    checks: (r) => [over(r, '500,000', '50,000', 0.8), under(r, '500,000', 250, 'peak MB')],
  },
  processes: {
    title: 'Worker processes with 24 handlers of 10 ms each',
    unit: 'messages/s',
    isHeavy: true,
    entries: Object.fromEntries(
      [1, 2, 4].map((processes) => [
        `${processes} process${processes > 1 ? 'es' : ''}`,
        ourDrain({ processes, total: 8000 * processes, handlerMs: 10, settings: { handlers: 24, prefetch: 100 } }),
      ]),
    ),
    checks: (r) => [over(r, '2 processes', '1 process', 1.8), over(r, '4 processes', '1 process', 3.6)],
  },
  idle: {
    title: 'An idle worker',
    unit: 'queries/s',
    lowerIsBetter: true,
    isCount: true,
    entries: {
      '1 stream': () => idleQueries({ system: 'outbox', settings: UNTUNED }),
      '3 streams': () => idleQueries({ system: 'outbox', settings: { ...UNTUNED, streams: ['b', 'c'] } }),
    },
    checks: (r) => [under(r, '1 stream', 3), under(r, '3 streams', 5)],
  },
  admin: {
    title: 'Admin queries beside 1M finished messages',
    unit: 'ms',
    lowerIsBetter: true,
    isHeavy: true,
    entries: { slowest: adminQueries },
    checks: (r) => [under(r, 'slowest', 500)],
  },
  history: {
    title: 'An overview and a 7-day history, beside a week of finished messages',
    isUnreleased: true,
    unit: 'ms',
    lowerIsBetter: true,
    isHeavy: true,
    entries: { '100,000': () => reports(sized(100_000)), '10M': () => reports(sized(10_000_000)) },
    checks: (r) =>
      ['overview', 'history'].map((name) => {
        const ratio = r['10M'][name] / r['100,000'][name];
        return atMost('10M', ratio, 3, times(ratio, `the smaller ${name}`));
      }),
  },
  'key-cost': {
    title: 'Nudges, key index entries and advisory locks',
    unit: 'for each message',
    lowerIsBetter: true,
    isCount: true,
    entries: { 'no key': () => keyCost(() => ({})), orderingKey: () => keyCost((n) => ({ orderingKey: `k${n}` })) },
    checks: (r) => [under(r, 'no key', 0)],
  },
};
