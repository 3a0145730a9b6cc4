const { mkdirSync, writeFileSync } = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { Argument, InvalidArgumentError, program } = require('commander');
const { describeServer } = require('./database');
const { chart, TABLE_HEAD, tableLines } = require('./report');
const rows = require('./rows');
const { figure, summarise } = require('./statistics');

const CHART = path.join(__dirname, '../../docs/images/benchmark.svg');

function parseRounds(text) {
  if (!/^[1-9]\d?$/.test(text.trim())) throw new InvalidArgumentError('Give a number from 1 to 99.');
  return Number(text);
}

/** Each round starts with another entry, so that none always runs first or after the same neighbour. */
async function measure(name, row, rounds) {
  const entries = Object.keys(row.entries);
  const results = Object.fromEntries(entries.map((entry) => [entry, []]));
  for (let round = 0; round < rounds; round++) {
    for (const entry of entries.map((_, i) => entries[(i + round) % entries.length])) {
      process.stderr.write(`${name}, round ${round + 1} of ${rounds}: ${entry} … `);
      const result = await row.entries[entry]();
      process.stderr.write(`${figure(result.value)} ${row.unit}\n`);
      results[entry].push(result);
    }
  }
  return Object.fromEntries(entries.map((entry) => [entry, summarise(results[entry])]));
}

async function main(chosen, { rounds }) {
  const server = await describeServer();
  if (server.fsync !== 'on' || server.sync === 'off')
    throw new Error('The server must have fsync and synchronous_commit on.');
  const names = chosen.length > 0 ? chosen : Object.keys(rows);
  const measured = [];
  for (const name of names) measured.push({ row: rows[name], results: await measure(name, rows[name], rounds) });

  const machine = `${os.availableParallelism()} cores (${os.cpus()[0].model}), Node ${process.versions.node}`;
  console.log(`\n${machine}, PostgreSQL ${server.version}, shared_buffers ${server.buffers}; medians of ${rounds}.\n`);
  console.log([...TABLE_HEAD, ...measured.flatMap(({ row, results }) => tableLines(row, results))].join('\n'));
  if (Object.keys(rows).some((name) => rows[name].charted && !names.includes(name))) return;
  mkdirSync(path.dirname(CHART), { recursive: true });
  writeFileSync(CHART, chart(measured));
  console.log(`\nWrote ${path.relative(process.cwd(), CHART)}.`);
}

program
  .name('npm run bench --')
  .description('Measures typeorm-outbox, graphile-worker and pg-boss in turns on one PostgreSQL.')
  .addArgument(new Argument('[rows...]', 'the rows to run; all of them by default').choices(Object.keys(rows)))
  .option('--rounds <n>', 'how often to run each entry', parseRounds, 3)
  .action(main)
  .parseAsync()
  .catch((error) => {
    console.error(`\n${error.stack}`);
    process.exit(1);
  });
