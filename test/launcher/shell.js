const { spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const path = require('node:path');

/** The launcher speaks on standard error. Standard output belongs to the command. */
function say(message) {
  process.stderr.write(`[launcher] ${message}\n`);
}

/** Runs a program to its end. Its output is shown only in the error, if it fails. */
async function run(file, args, options = {}) {
  const child = spawn(file, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => (output = (output + chunk).slice(-4000)));
  }
  const [code, signal] = await once(child, 'close');
  if (code !== 0) throw new Error(`${path.basename(file)} ended with ${code ?? signal}:\n${output.trim()}`);
}

function succeeds(file, args, options = {}) {
  return spawnSync(file, args, { stdio: 'ignore', timeout: 15_000, ...options }).status === 0;
}

const isRoot = () => process.getuid?.() === 0;
const dockerAnswers = () => succeeds('docker', ['info']);

module.exports = { dockerAnswers, isRoot, run, say, succeeds };
