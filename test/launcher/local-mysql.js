const { spawn, spawnSync } = require('node:child_process');
const { randomBytes } = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { guard } = require('./guard');
const { ensureProgram, environmentFor } = require('./programs');
const { freePort, serverAccount, serverFolder } = require('./sandbox');
const { run } = require('./shell');

const versionOf = (file) =>
  spawnSync(file, ['--version'], { encoding: 'utf8', env: environmentFor(file) }).stdout ?? '';

const SERVERS = {
  // MariaDB installs a mysqld too.
  mysql: {
    name: 'mysqld',
    conda: 'mysql-server=8.4',
    accept: (file) => /Ver (?!5\.)(?!.*MariaDB)/.test(versionOf(file)),
  },
  // mariadb-server-core alone lacks my_print_defaults, which mariadb-install-db needs.
  mariadb: { name: 'mariadbd', debian: 'mariadb-server', relocatable: true },
};

/** It is on by default from MariaDB 11.6.2. With `loose`, a server that lacks the setting ignores it. */
const SNAPSHOT_ISOLATION = { 'loose-innodb-snapshot-isolation': 'ON' };

/** Everything else stays at the server's default, the binary log included. A commit still survives `crash()`. */
function serverArguments({ durable = false, settings = {} }) {
  const speed = durable
    ? { 'innodb-buffer-pool-size': '1G' }
    : { 'innodb-flush-log-at-trx-commit': 2, 'sync-binlog': 0 };
  return Object.entries({ 'max-connections': 300, ...SNAPSHOT_ISOLATION, ...speed, ...settings }).map(
    ([name, value]) => `--${name}=${value}`,
  );
}

/** MySQL wants TLS or its public key for a user's first login. A server that we have just started can be asked for it. */
const OWN_LOGIN = 'allowPublicKeyRetrieval=true';

async function execute(url, sql) {
  const connection = await require('mysql2/promise').createConnection({ uri: url, multipleStatements: true });
  try {
    return (await connection.query(sql))[0];
  } finally {
    await connection.end();
  }
}

/** Starts MySQL or MariaDB on loopback, in a throwaway folder. Both go with `stop()`, or when this process ends. */
async function startLocalMysql(flavour, options = {}) {
  const program = await ensureProgram(SERVERS[flavour]);
  const base = path.resolve(fs.realpathSync(program), '../..');
  const account = serverAccount();
  const folder = serverFolder(flavour, account);
  const [data, logFile, initFile] = ['data', 'server.log', 'init.sql'].map((name) => path.join(folder, name));
  const asServer = { ...account, cwd: folder, env: environmentFor(program), detached: true };
  const stop = guard('kill -9 "$(cat "$1/pid")"; rm -rf "$1" || { sleep 2; rm -rf "$1"; }', [folder]);

  const password = randomBytes(16).toString('hex');
  const port = await freePort();
  const url = `${flavour}://outbox:${password}@127.0.0.1:${port}/mysql?${OWN_LOGIN}`;
  const common = ['--no-defaults', `--basedir=${base}`, `--datadir=${data}`];
  let server;

  async function initialise() {
    const user = `CREATE USER IF NOT EXISTS outbox@'%' IDENTIFIED BY '${password}';`;
    fs.writeFileSync(initFile, `${user}\nGRANT ALL ON *.* TO outbox@'%' WITH GRANT OPTION;\n`);
    if (flavour === 'mysql') await run(program, [...common, '--initialize-insecure'], asServer);
    else await run(path.join(base, 'bin/mariadb-install-db'), [...common, '--skip-test-db', '--force'], asServer);
  }

  async function start() {
    const places = [
      `--socket=${folder}/socket`,
      `--pid-file=${folder}/pid`,
      `--log-error=${logFile}`,
      `--tmpdir=${folder}`,
    ];
    const network = ['--bind-address=127.0.0.1', `--port=${port}`, '--skip-name-resolve', '--loose-mysqlx=OFF'];
    // The file creates the user, which a server that is restarted read-only would refuse.
    const init = server ? [] : [`--init-file=${initFile}`];
    const args = [...common, ...places, ...network, ...init, ...serverArguments(options)];
    server = spawn(program, args, { ...asServer, stdio: 'ignore' });
    for (const deadline = Date.now() + 120_000; isRunning() && Date.now() < deadline; await sleep(100)) {
      if (await execute(url, 'SELECT 1').catch(() => false)) return;
    }
    const log = fs.existsSync(logFile) ? fs.readFileSync(logFile, 'utf8').slice(-2000) : '';
    throw new Error(`${path.basename(program)} did not start:\n${log}`);
  }

  const isRunning = () => server.exitCode === null && server.signalCode === null;

  async function halt(signal) {
    if (isRunning()) await Promise.all([once(server, 'exit'), server.kill(signal)]);
    fs.rmSync(path.join(folder, 'pid'), { force: true });
  }

  try {
    await initialise();
    await start();
  } catch (error) {
    await stop();
    throw error;
  }
  return { url, logFile, stop, crash: () => halt('SIGKILL'), restart: () => halt('SIGTERM').then(start) };
}

module.exports = { execute, OWN_LOGIN, serverArguments, SERVERS, startLocalMysql };
