const { figure } = require('../statistics');
const { drain } = require('../trials/drain');
const { US } = require('../work');

const TUNED = { handlers: 24, prefetch: 2000 };
const UNTUNED = { handlers: 24, prefetch: 0 };

const ourDrain = (options) => () => drain({ system: 'outbox', total: 100_000, settings: TUNED, ...options });

// A check stands on the line of its `entry`. Its `text` gives the figure, unless that is the entry's own.
const atLeast = (entry, value, target, text) => ({ entry, text, target: `≥ ${target}`, met: value >= target });
const atMost = (entry, value, target, text) => ({ entry, text, target: `≤ ${target}`, met: value <= target });
const times = (ratio, other) => `**${figure(ratio)}×** ${other}`;

function over(results, entry, other, target, limit = atLeast) {
  const ratio = results[entry].value / results[other].value;
  return limit(entry, ratio, target, times(ratio, other));
}

/** An upper limit on an entry's median, or on another of its figures. */
function under(results, entry, target, label) {
  const value = results[entry][label ?? 'value'];
  return { ...atMost(entry, value, target, label && `${label} ${figure(value)}`), label };
}

function overBetterPeer(results, target) {
  const peers = Object.keys(results).filter((name) => name !== US);
  return over(results, US, peers.sort((a, b) => results[b].value - results[a].value)[0], target);
}

module.exports = { atMost, ourDrain, over, overBetterPeer, times, TUNED, under, UNTUNED };
