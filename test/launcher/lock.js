const { createHash } = require('node:crypto');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { say } = require('./shell');

/** A lock is a symbolic link to its holder's process id, because one call creates both the name and the content. */
function tryLock(file) {
  try {
    fs.symlinkSync(String(process.pid), file);
    return true;
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
  }
  try {
    process.kill(Number(fs.readlinkSync(file)), 0);
  } catch (error) {
    if (error.code !== 'ENOENT') fs.rmSync(file, { force: true });
  }
  return false;
}

/** Keeps launchers that run at the same time from installing into one folder together. */
async function withLock(folder, work) {
  const key = createHash('sha256').update(`${process.getuid()}:${folder}`).digest('hex').slice(0, 16);
  const file = path.join(os.tmpdir(), `typeorm-outbox-${key}.lock`);
  for (let tries = 0; !tryLock(file); tries++) {
    if (tries === 5) say(`Waiting for another run that is installing into ${folder} (lock: ${file}).`);
    await sleep(200);
  }
  try {
    return await work();
  } finally {
    fs.rmSync(file, { force: true });
  }
}

module.exports = { withLock };
