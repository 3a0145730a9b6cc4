import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

const children: ChildProcess[] = [];

function launch(scenario: string) {
  const child = spawn(process.execPath, ['--import', 'tsx', join(__dirname, 'fixtures/host-process.ts'), scenario]);
  children.push(child);
  let stdout = '';
  let stderr = '';
  child.stdout.on('data', (chunk) => (stdout += chunk));
  child.stderr.on('data', (chunk) => (stderr += chunk));
  const exited = once(child, 'close').then(([code, signal]) => ({
    code,
    signal,
    lines: stdout.trim().split('\n'),
    stderr,
  }));
  const printed = async (line: string) => {
    while (!stdout.includes(line)) {
      const result = await Promise.race([once(child.stdout, 'data'), exited]);
      if (!Array.isArray(result)) throw new Error(`Exited before "${line}": ${JSON.stringify(result)}`);
    }
  };
  return { child, exited, printed };
}

afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

describe('a host in a process of its own', () => {
  it.each(['SIGINT', 'SIGTERM'] as const)('stops in reverse on %s and exits with 0', async (signal) => {
    const { child, exited, printed } = launch('ordered');
    await printed('start b');
    child.kill(signal);
    expect(await exited).toMatchObject({ code: 0, lines: ['start a', 'start b', 'stop b', 'stop a', 'run resolved'] });
  });

  it('stays alive until a signal when its only worker is idle', async () => {
    const { child, exited, printed } = launch('idle');
    await printed('still alive');
    child.kill('SIGTERM');
    expect(await exited).toMatchObject({ code: 0, lines: ['still alive', 'run resolved'] });
  });

  it('logs the error of a HostedWorker, stops everything and exits with 1', async () => {
    expect(await launch('crash').exited).toMatchObject({
      code: 1,
      lines: ['start a', 'start b', 'stop b', 'stop a', 'run resolved'],
      stderr: expect.stringContaining('Worker Crashing failed and has ended: Error: feed closed'),
    });
  });

  it('exits with 1 after a failed start, even if the caller catches the error', async () => {
    const lines = ['start a', 'stop a', 'run rejected: no database'];
    expect(await launch('failed-start').exited).toMatchObject({ code: 1, lines });
  });

  it('takes a signal that is repeated at once as the same request', async () => {
    const { child, exited, printed } = launch('echo');
    await printed('start a');
    child.kill('SIGINT');
    expect(await exited).toMatchObject({ code: 0, lines: ['start a', 'listeners 1', 'run resolved'] });
  });

  it('lets a later signal end a shutdown that hangs', async () => {
    const { child, exited, printed } = launch('hung-stop');
    await printed('start a');
    const repeat = setInterval(() => child.kill('SIGTERM'), 100);
    const result = await exited.finally(() => clearInterval(repeat));
    expect(result).toMatchObject({ signal: 'SIGTERM', lines: ['start a', 'stopping'] });
  });
});
