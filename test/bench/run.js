// Prepares what only the benchmark needs, then runs it: the peers, the Node 22 that they require, and a fresh build.
const { execFileSync, spawnSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const path = require('node:path');
const { ensureProgram } = require('../launcher');

const isNewEnough = (file) => parseInt(execFileSync(file, ['--version'], { encoding: 'utf8' }).slice(1), 10) >= 22;

async function main() {
  if (!existsSync(path.join(__dirname, 'node_modules', '.package-lock.json'))) {
    console.error('Installing graphile-worker and pg-boss.');
    execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--loglevel=error'], {
      cwd: __dirname,
      stdio: 'inherit',
    });
  }
  const node = await ensureProgram({ name: 'node', conda: 'nodejs=22', accept: isNewEnough });
  execFileSync('tsc', ['-p', 'tsconfig.build.json', '--noCheck'], {
    cwd: path.join(__dirname, '../..'),
    stdio: 'inherit',
  });
  const { status } = spawnSync(node, [path.join(__dirname, 'main.js'), ...process.argv.slice(2)], { stdio: 'inherit' });
  process.exitCode = status ?? 1;
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
