const fs = require('node:fs');
const path = require('node:path');
const { withLock } = require('./lock');
const { run, say } = require('./shell');

const ROOT = path.resolve(__dirname, '../..');

const has = (...parts) => fs.existsSync(path.join(ROOT, 'node_modules', ...parts));

/** npm writes this file last, so an interrupted install lacks it. */
const hasFinishedInstall = () => has('.package-lock.json');

function isInstalled() {
  const { dependencies, devDependencies } = JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'), 'utf8'));
  const names = Object.keys({ ...dependencies, ...devDependencies });
  return hasFinishedInstall() && names.every((name) => has(name, 'package.json'));
}

async function installDependencies() {
  if (isInstalled()) return;
  await withLock(ROOT, async () => {
    if (isInstalled()) return;
    say('Installing the npm dependencies.');
    // `npm ci` empties node_modules first, which would break a run that is using it.
    const verb = hasFinishedInstall() ? ['install', '--no-save'] : ['ci'];
    await run('npm', [...verb, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: ROOT });
  });
}

module.exports = { installDependencies };
