const { waitingWorkflows } = require('../neighbours');
const { idleQueries, latency } = require('../trials/idle');
const { workflows } = require('../trials/workflows');
const { US } = require('../work');
const { ourDrain, over, TUNED, UNTUNED, under } = require('./parts');

const also = 'outbox-signals';
const SHORT = { workflows: 2000, steps: 5, handlers: 48 };

const ours = (settings) => () => workflows({ system: 'outbox-workflows', settings });

module.exports = {
  workflows: {
    title: '2,000 workflows of 5 steps, 48 at a time',
    unit: 'steps/s',
    isUnreleased: true,
    charted: true,
    entries: {
      [US]: ours({ ...SHORT, prefetch: 200 }),
      DBOS: () => workflows({ system: 'dbos', settings: { ...SHORT, pool: 20 } }),
    },
    checks: (r) => [over(r, US, 'DBOS', 5)],
  },
  map: {
    title: "A map over 10,000 children, to the parent's result",
    unit: 'children/s',
    isUnreleased: true,
    charted: true,
    entries: {
      [US]: ours({ ...TUNED, children: 10_000 }),
      'pg-boss': () => workflows({ system: 'pgboss-flow', settings: { children: 10_000 } }),
    },
    checks: (r) => [over(r, US, 'pg-boss', 2)],
  },
  'large-map': {
    title: 'A small and a large map',
    unit: 'children/s',
    isUnreleased: true,
    isHeavy: true,
    entries: { '10,000': ours({ ...TUNED, children: 10_000 }), '100,000': ours({ ...TUNED, children: 100_000 }) },
    checks: (r) => [over(r, '100,000', '10,000', 0.8), under(r, '100,000', 300, 'peak MB')],
  },
  'long-workflow': {
    title: '5,000 steps, one at a time',
    unit: 'steps/s',
    isUnreleased: true,
    isHeavy: true,
    entries: {
      'in ten workflows': ours({ workflows: 10, steps: 500, handlers: 1, prefetch: 0 }),
      'in one workflow': ours({ workflows: 1, steps: 5000, handlers: 1, prefetch: 0 }),
    },
    checks: (r) => [over(r, 'in one workflow', 'in ten workflows', 0.8)],
  },
  waiting: {
    title: 'Drain 100,000 beside workflows',
    unit: 'messages/s',
    isUnreleased: true,
    isHeavy: true,
    entries: {
      clean: ourDrain(),
      'beside 500,000 that wait': ourDrain({ beside: waitingWorkflows, settings: { ...TUNED, also } }),
    },
    checks: (r) => [over(r, 'beside 500,000 that wait', 'clean', 0.75)],
  },
  'waiting-idle': {
    title: 'An idle worker beside 500,000 waiting workflows',
    unit: 'queries/s',
    lowerIsBetter: true,
    isUnreleased: true,
    isCount: true,
    entries: {
      '1 stream': () => idleQueries({ system: 'outbox', beside: waitingWorkflows, settings: { ...UNTUNED, also } }),
    },
    checks: (r) => [under(r, '1 stream', 3)],
  },
  signal: {
    title: "A signal's commit to the next step, on an idle worker",
    unit: 'ms at p50',
    lowerIsBetter: true,
    isUnreleased: true,
    isHeavy: true,
    entries: { [US]: () => latency({ system: also, settings: UNTUNED }) },
    checks: () => [],
  },
};
