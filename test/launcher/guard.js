const { spawn } = require('node:child_process');

/**
 * Arranges for a shell script to run once: when the returned function is called, or else when this process ends,
 * even by SIGKILL. The shell waits for its standard input to close, out of reach of the terminal's signals.
 */
function guard(script, args, spawnOptions = {}) {
  const shell = spawn('/bin/sh', ['-c', `PATH="$PATH:/usr/bin:/bin"; read _; ${script}`, 'guard', ...args], {
    cwd: '/',
    ...spawnOptions,
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const finished = new Promise((resolve) => shell.once('exit', resolve).once('error', resolve));
  shell.unref();
  shell.stdin.unref();
  return async () => {
    shell.ref();
    shell.stdin.destroy();
    await finished;
  };
}

module.exports = { guard };
