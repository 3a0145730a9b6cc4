import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';

test('`npm run nest` enqueues in a web process, and handles in a worker made of the same modules', async () => {
  const { stdout } = await promisify(execFile)('npm', ['run', 'nest'], { cwd: path.resolve(__dirname, '../..') });
  expect(stdout).toMatch(/its message waits[^]*mail to \S+: Welcome[^]*"status":"up"[^]*both have stopped/);
}, 300_000);
