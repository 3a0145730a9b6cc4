const { throttled } = require('../neighbours');
const { figure } = require('../statistics');
const { drain } = require('../trials/drain');
const { idleQueries, latency } = require('../trials/idle');
const { allowedRate } = require('../trials/rate');
const { US } = require('../work');
const { atMost, ourDrain, over, TUNED, UNTUNED, under } = require('./parts');

const system = 'outbox-throttled';
const ONE_A_MINUTE = { rate: { max: 1, per: '1m' } };

/** Each group's messages are enqueued together, unless `run` says otherwise. */
const inGroups =
  (groups, { run = 20_000 / groups, beside } = {}) =>
  () =>
    drain({
      system,
      total: 20_000,
      beside,
      settings: { handlers: 400, prefetch: 0, groups, run, limits: { perGroup: { concurrency: 2 } } },
    });
const pgBossGroups = (run, batchSize) => () =>
  drain({ system: 'pgboss-groups', total: 20_000, settings: { groups: 200, run, perGroup: 2, batchSize } });

module.exports = {
  groups: {
    title: 'Drain 20,000 in 200 groups, 2 of a group at a time',
    unit: 'messages/s',
    isUnreleased: true,
    charted: true,
    entries: { [US]: inGroups(200), 'pg-boss': pgBossGroups(100, 20_000) },
    checks: (r) => [over(r, US, 'pg-boss', 2)],
  },
  'mixed-groups': {
    title: 'The same, with the groups already taking turns as they are enqueued',
    unit: 'messages/s',
    isUnreleased: true,
    isHeavy: true,
    entries: { [US]: inGroups(200, { run: 1 }), 'pg-boss': pgBossGroups(1, 800) },
    checks: (r) => [over(r, US, 'pg-boss', 2)],
  },
  'many-groups': {
    title: 'Drain 20,000, 2 of a group at a time, as the groups vary',
    unit: 'messages/s',
    isUnreleased: true,
    isHeavy: true,
    entries: {
      '200 groups': inGroups(200),
      '20,000 groups': inGroups(20_000),
      'beside a full group of 500,000': inGroups(200, { beside: throttled(500_000) }),
    },
    checks: (r) => ['20,000 groups', 'beside a full group of 500,000'].map((name) => over(r, name, '200 groups', 0.75)),
  },
  'new-tenant': {
    title: "Commit to handler for a new tenant, behind another's 50,000",
    unit: 'ms at p50',
    lowerIsBetter: true,
    isUnreleased: true,
    isHeavy: true,
    entries: {
      '24 handlers of 10 ms': () =>
        latency({
          system,
          beside: throttled(50_000),
          settings: { ...UNTUNED, limits: {}, groups: Infinity, neighbourMs: 10 },
        }),
    },
    checks: (r) => [under(r, '24 handlers of 10 ms', 24, 'started ahead of it')],
  },
  'held-back': {
    title: 'Drain 100,000 beside throttled messages',
    unit: 'messages/s',
    isUnreleased: true,
    isHeavy: true,
    entries: {
      clean: ourDrain(),
      'beside 500,000 held back': ourDrain({
        beside: throttled(500_000),
        settings: { ...TUNED, also: system, limits: ONE_A_MINUTE },
      }),
    },
    checks: (r) => [over(r, 'beside 500,000 held back', 'clean', 0.75)],
  },
  rate: {
    title: 'A rate of 100 a second, with a backlog',
    unit: 'starts/s',
    isUnreleased: true,
    isCount: true,
    entries: { '1 process': () => allowedRate(1), '4 processes': () => allowedRate(4) },
    checks: (r) =>
      Object.entries(r).map(([entry, { value }]) => ({
        entry,
        target: '90 to 100',
        met: value >= 90 && value <= 100,
      })),
  },
  'held-idle': {
    title: 'A worker whose only work is held back for a minute',
    unit: 'queries/s',
    lowerIsBetter: true,
    isUnreleased: true,
    isCount: true,
    entries: {
      'with no work': () => idleQueries({ system: 'outbox', settings: UNTUNED }),
      'held back': () =>
        idleQueries({
          system,
          beside: throttled(1000),
          settings: { ...UNTUNED, limits: ONE_A_MINUTE, neighbourMs: 0 },
        }),
    },
    checks: (r) => {
      const more = r['held back'].value - r['with no work'].value;
      return [atMost('held back', more, 1, `${figure(more)} more`)];
    },
  },
};
