// `npm run test:latest`. An application does not get our lock file, so it runs on newer packages than the other tests
// do. This copies the checkout to a temporary folder, installs the newest versions that our published ranges allow,
// and runs the tests that touch those packages. Arguments, such as the path of a test, replace that choice of tests.
// They run on PostgreSQL, unless the first is `--mariadb`, which by itself runs only the usual tests on MariaDB.
const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { runCommand } = require('./command');
const { trapInterrupts } = require('./interrupts');
const { ensureProgram } = require('./programs');
const { say } = require('./shell');

const ROOT = path.resolve(__dirname, '../..');

/** NestJS 12 is made of ES modules, which jest can `require` only from Node 24.9 on. */
const NODE = {
  name: 'node',
  conda: 'nodejs=24',
  accept(file) {
    const { stdout } = spawnSync(file, ['-p', 'process.versions.node'], { encoding: 'utf8' });
    return /^\d/.test(stdout) && stdout.localeCompare('24.9', 'en', { numeric: true }) >= 0;
  },
};

/** Packages that only our tests use, and that must be new enough to accept the newest NestJS. */
const NEST_COMPANIONS = [
  '@nestjs/platform-express',
  'nestjs-cls',
  '@nestjs-cls/transactional',
  '@nestjs-cls/transactional-adapter-typeorm',
];

/** What depends on the behaviour or the private members of TypeORM and of a driver. */
const DRIVER_TESTS = [
  'test/database/(drivers|typeorm-version|atomicity|own-transaction|transactional|ambient-transactions)\\.',
  'test/database/(query-failed|migration|time-zone|store-(connections|enqueue|claim|settle))\\.',
];

const POSTGRES_TESTS = [
  ...DRIVER_TESTS,
  'test/postgres/(driver-setup|database-errors|faults-connection|faults-listen|uuid-array)\\.',
  // The unit tests cover cron-parser, ms, rxjs and zod, and run our SQL Server code on mssql with no server.
  'test/unit/',
  'test/database/(nestjs-|otel-|schedules\\.|cli\\.|handlers\\.|standard-schemas\\.)',
  'test/tooling/(typings|option-typings|nest-sample|nest-versions)\\.',
];

const MARIADB_TESTS = [...DRIVER_TESTS, 'test/mysql/(settings|ended-transactions|deadlocks)\\.'];

/** Copies the files as they stand, less the lock file and what git ignores. */
function copyCheckout(folder) {
  // The tests of an upgrade build the last release from the git history, so the copy shares that history.
  execFileSync('git', ['clone', '--quiet', '--shared', '--no-checkout', ROOT, folder]);
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  const names = execFileSync('git', listing, { cwd: ROOT, encoding: 'utf8' }).split('\0');
  // Git lists node_modules when it is a symbolic link, and an install would then write through the copied link.
  const skipped = ['', 'package-lock.json', 'node_modules'];
  for (const name of names.filter((name) => !skipped.includes(name) && fs.existsSync(path.join(ROOT, name)))) {
    fs.cpSync(path.join(ROOT, name), path.join(folder, name));
  }
}

/** Rewrites the copy's package.json to ask for what an application may install. Returns the names of those packages. */
function widenRanges(folder) {
  const file = path.join(folder, 'package.json');
  const manifest = JSON.parse(fs.readFileSync(file, 'utf8'));
  Object.assign(manifest.devDependencies, manifest.peerDependencies);
  for (const name of NEST_COMPANIONS) manifest.devDependencies[name] = 'latest';
  // npm ignores the overrides of a dependency, so ours never reach an application.
  delete manifest.overrides;
  fs.writeFileSync(file, JSON.stringify(manifest, null, 2));
  return Object.keys({ ...manifest.peerDependencies, ...manifest.dependencies });
}

function describeInstalled(folder, names) {
  const versionOf = (name) =>
    JSON.parse(fs.readFileSync(path.join(folder, 'node_modules', name, 'package.json'), 'utf8')).version;
  return names.map((name) => `${name} ${versionOf(name)}`).join(', ');
}

/** Each check is the arguments of a Node process. */
function chooseChecks(given) {
  const jest = ['node', '--experimental-vm-modules', 'node_modules/jest/bin/jest.js'];
  const launcher = 'test/launcher/run.js';
  const onMariadb = (tests) => ({ 'the tests on MariaDB': [launcher, '--mariadb', ...jest, ...tests] });
  if (given[0] === '--mariadb') return onMariadb(given.length > 1 ? given.slice(1) : MARIADB_TESTS);
  if (given.length > 0) return { 'the given tests': [launcher, ...jest, ...given] };
  return {
    'the type check': ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.source.json'],
    'the tests on PostgreSQL': [launcher, ...jest, ...POSTGRES_TESTS],
    ...onMariadb(MARIADB_TESTS),
  };
}

async function main() {
  const node = await ensureProgram(NODE);
  // npm must run on that Node too, since it passes over the versions whose `engines` exclude the Node that runs it.
  process.env.PATH = `${path.dirname(node)}${path.delimiter}${process.env.PATH}`;
  const interrupt = trapInterrupts();
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'typeorm-outbox-latest-'));
  try {
    copyCheckout(folder);
    const names = widenRanges(folder);
    process.chdir(folder);
    say(`Installing the newest versions into ${folder}.`);
    const install = ['install', '--prefix', folder, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
    const code = await runCommand('npm', install, {}, interrupt);
    if (code !== 0) return code;
    const versions = describeInstalled(folder, names);
    say(`Installed ${versions}.`);

    const failed = [];
    for (const [name, args] of Object.entries(chooseChecks(process.argv.slice(2)))) {
      say(`Running ${name}.`);
      const code = await runCommand(node, args, {}, interrupt);
      if (interrupt.aborted) return code;
      if (code !== 0) failed.push(name);
    }
    say(`${failed.length > 0 ? `Failed: ${failed.join(', ')},` : 'Passed'} with ${versions}.`);
    return failed.length > 0 ? 1 : 0;
  } finally {
    process.chdir(ROOT);
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

main().then(
  (code) => process.exit(code),
  (error) => {
    say(error.message);
    process.exit(1);
  },
);
