const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { constants } = require('node:os');
const path = require('node:path');
const { guard } = require('./guard');
const { say } = require('./shell');

const LOCAL_BIN = path.resolve(__dirname, '../../node_modules/.bin');
const GRACE_MS = 10_000;

const codeOf = (signal) => 128 + constants.signals[signal];

/**
 * Resolves with the exit code that a shell would report. The command gets a process group of its own, so that
 * Ctrl-C reaches it exactly once and whatever it leaves running can be ended with it.
 */
async function runCommand(command, args, variables, interrupt) {
  if (interrupt.aborted) return codeOf(interrupt.reason);
  const env = { ...process.env, ...variables, PATH: `${LOCAL_BIN}${path.delimiter}${process.env.PATH}` };
  const child = spawn(command, args, { env, stdio: 'inherit', detached: true });
  if (child.pid === undefined) {
    const [error] = await once(child, 'error');
    say(`Could not run ${command}: ${error.message}`);
    return 127;
  }

  const endGroup = guard('kill -s KILL -- "-$1"', [String(child.pid)]);
  const forward = () => {
    process.kill(-child.pid, interrupt.reason);
    setTimeout(endGroup, GRACE_MS).unref();
  };
  interrupt.addEventListener('abort', forward);
  const [code, signal] = await once(child, 'exit');
  interrupt.removeEventListener('abort', forward);
  await endGroup();
  return interrupt.aborted ? codeOf(interrupt.reason) : (code ?? codeOf(signal));
}

module.exports = { runCommand };
