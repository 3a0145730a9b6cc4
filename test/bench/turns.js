const { cpuCell } = require('./report');
const { figure, summarise } = require('./statistics');

const DEFAULT_ROUNDS = 3;

exports.roundsOf = (row, asked) => (row.isCount ? 1 : (asked ?? (row.isHeavy ? 1 : DEFAULT_ROUNDS)));

/** Each round starts with another entry, so that none always runs first or after the same neighbour. */
exports.inTurns = async (name, row, rounds) => {
  const entries = Object.keys(row.entries);
  const results = Object.fromEntries(entries.map((entry) => [entry, []]));
  for (let round = 0; round < rounds; round++) {
    for (const entry of entries.map((_, i) => entries[(i + round) % entries.length])) {
      process.stderr.write(`${name}, round ${round + 1} of ${rounds}: ${entry} … `);
      const result = await row.entries[entry]();
      const cpu = result.serverCpu ? `, ${cpuCell(result)} µs` : '';
      process.stderr.write(`${figure(result.value)} ${row.unit}${cpu}\n`);
      results[entry].push(result);
    }
  }
  return Object.fromEntries(entries.map((entry) => [entry, summarise(results[entry])]));
};
