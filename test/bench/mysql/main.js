const { fork } = require('node:child_process');
const { once } = require('node:events');
const os = require('node:os');
const { Argument, program } = require('commander');
const { execute } = require('../../launcher/local-mysql');
const { table } = require('../report');
const { inTurns, roundsOf } = require('../turns');
const rows = require('./rows');

/** Each trial has a process and a database of its own. */
async function inProcess(row, entry) {
  const child = fork(require.resolve('./trial-process'), [row, entry]);
  let result;
  child.once('message', (message) => (result = message));
  await once(child, 'close');
  if (!result) throw new Error(`The trial of ${entry} failed.`);
  return result;
}

async function main(chosen, { rounds }) {
  const sql = 'SELECT VERSION() AS version, @@innodb_flush_log_at_trx_commit AS flush, @@log_bin AS hasLog';
  const [{ version, flush, hasLog }] = await execute(process.env.DATABASE_URL, sql);
  if (flush !== 1) throw new Error('The server must have innodb_flush_log_at_trx_commit = 1.');
  const all = [];
  for (const name of chosen.length > 0 ? chosen : Object.keys(rows)) {
    const entries = Object.fromEntries(Object.keys(rows[name].entries).map((one) => [one, () => inProcess(name, one)]));
    const count = roundsOf(rows[name], rounds);
    all.push({ row: rows[name], rounds: count, results: await inTurns(name, { ...rows[name], entries }, count) });
  }
  const machine = `${os.availableParallelism()} cores (${os.cpus()[0].model}), Node ${process.versions.node}`;
  console.log(`\n${machine}, server ${version} with the binary log ${hasLog ? 'on' : 'off'}.\n`);
  console.log(table(all).replace('PostgreSQL', 'server'));
}

program
  .name('npm run bench:mysql --')
  .description('Measures typeorm-outbox, bare SQL and Sidequest in turns on one MySQL or MariaDB.')
  .addArgument(new Argument('[rows...]', 'the rows to run; all of them by default').choices(Object.keys(rows)))
  .option('--rounds <n>', 'how often to run each entry (default: 3)', (text) => Math.max(parseInt(text, 10) || 1, 1))
  .action(main)
  .parseAsync()
  .catch((error) => {
    console.error(`\n${error.stack}`);
    process.exit(1);
  });
