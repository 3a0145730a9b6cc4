// What a throwaway server needs: an account that is not root, a folder and a loopback port.
const { spawnSync } = require('node:child_process');
const { randomInt } = require('node:crypto');
const fs = require('node:fs');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const { isRoot, succeeds } = require('./shell');

/** Options for `spawn`. Database servers refuse root, so root runs them as postgres or nobody. */
function serverAccount() {
  if (!isRoot()) return {};
  for (const name of ['postgres', 'nobody']) {
    const ids = /uid=(\d+).*?gid=(\d+)/.exec(spawnSync('id', [name], { encoding: 'utf8' }).stdout ?? '');
    if (ids) return { uid: Number(ids[1]), gid: Number(ids[2]) };
  }
  return { uid: 65534, gid: 65534 };
}

/** A new folder that belongs to the account. Root's own temporary folder may be closed to that account. */
function serverFolder(label, account = serverAccount()) {
  const canEnter = succeeds('/bin/sh', ['-c', 'cd "$0"', os.tmpdir()], { ...account, cwd: '/' });
  const folder = fs.mkdtempSync(path.join(canEnter ? os.tmpdir() : '/tmp', `typeorm-outbox-${label}-`));
  if (account.uid !== undefined) fs.chownSync(folder, account.uid, account.gid);
  return folder;
}

/** A free port below the range for outgoing connections, so that none of them takes it while its server is down. */
async function freePort() {
  for (let tries = 0; tries < 100; tries++) {
    const port = randomInt(20_000, 32_000);
    const isFree = await new Promise((resolve) => {
      const probe = net.createServer().once('error', () => resolve(false));
      probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(true)));
    });
    if (isFree) return port;
  }
  throw new Error('Found no free port on 127.0.0.1.');
}

module.exports = { freePort, serverAccount, serverFolder };
