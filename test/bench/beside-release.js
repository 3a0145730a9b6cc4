// `--release`: today's code and the last release take turns on every entry that measures us.
const { fork } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');
const { buildRelease, LAST_RELEASE } = require('../support/release-build');
const { cpuCell } = require('./report');
const rows = require('./rows');
const { figure } = require('./statistics');
const { inTurns, roundsOf } = require('./turns');
const { US } = require('./work');

/** Keeps the whole comparison to a few minutes. */
const DEFAULT_SCALE = 0.25;

const TOLERANCE = 0.1;

/**
 * A trial has a process of its own, so that neither side finds code that the other has warmed up. It migrates its new
 * database with the build that it is given, so each side runs on its own version of the schema.
 */
async function trial(name, entry, build, scale) {
  const env = { ...process.env, BENCH_BUILD: build, BENCH_SCALE: String(scale) };
  const child = fork(path.join(__dirname, 'trial-process.js'), [name, entry], { env });
  let result;
  child.on('message', (message) => (result = message));
  const [code, signal] = await once(child, 'close');
  if (!result) throw new Error(`The trial '${name}: ${entry}' of ${build} ended with ${signal ?? code}.`);
  return result;
}

/** Today's figure over the release's, and whether that is more than the tolerance on the wrong side of 1. */
function compare({ lowerIsBetter }, { release, today }) {
  const ratio = today.value === release.value ? 1 : today.value / release.value;
  return { ratio, isWorse: lowerIsBetter ? ratio > 1 + TOLERANCE : ratio < 1 - TOLERANCE };
}

function cell({ value, min, max, nodeCpu, serverCpu, ...others }) {
  const notes = Object.entries(others).map(([label, other]) => `${label} ${figure(other)}`);
  if (serverCpu) notes.push(`${cpuCell({ nodeCpu, serverCpu })} µs`);
  return `${figure(value)} (${[`${figure(min)} to ${figure(max)}`, ...notes].join('; ')})`;
}

/** Measures the rows, and gives the lines of the report. */
async function besideRelease(names, { rounds, scale = DEFAULT_SCALE }) {
  const builds = { release: buildRelease(), today: path.resolve(__dirname, '../..') };
  const lines = [
    `Beside release ${LAST_RELEASE}, with ${scale} of the messages that the titles name.`,
    'CPU time for each message is given as that of Node + that of PostgreSQL.',
    '',
    '| Work | Release | Today | Today ÷ release |',
    '| --- | --- | --- | --- |',
  ];
  const worse = new Set();
  for (const name of names) {
    const row = rows[name];
    lines.push(
      `| **${row.title}** | ${row.unit} | rounds: ${roundsOf(row, rounds)} | ${row.lowerIsBetter ? 'lower' : 'higher'} is better |`,
    );
    for (const entry of US in row.entries ? [US] : Object.keys(row.entries)) {
      const sides = Object.entries(builds).map(([side, build]) => [side, () => trial(name, entry, build, scale)]);
      const pair = { unit: row.unit, entries: Object.fromEntries(sides) };
      const results = await inTurns(`${name} (${entry})`, pair, roundsOf(row, rounds));
      const { ratio, isWorse } = compare(row, results);
      if (isWorse) worse.add(name);
      const verdict = isWorse ? `**${ratio.toFixed(2)}, worse**` : ratio.toFixed(2);
      lines.push(`| ${entry} | ${cell(results.release)} | ${cell(results.today)} | ${verdict} |`);
    }
  }
  const limit = `more than ${TOLERANCE * 100}% worse`;
  const again = `npm run bench -- --release --scale 1 --rounds 9 ${[...worse].join(' ')}`;
  return [...lines, '', worse.size === 0 ? `No row is ${limit}.` : `To tell noise from a row ${limit}: ${again}`];
}

module.exports = { besideRelease, DEFAULT_SCALE };
