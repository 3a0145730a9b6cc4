import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';

const SIZE = 'is over maxPayloadBytes (1048576 bytes)';
const DEPTH = 'is nested deeper than the limit of 100 levels';
const CRON = 'at most 200 characters';
let refusals: Record<string, { message: string; cpuMillis: number }>;

beforeAll(async () => {
  const args = ['--max-old-space-size=512', '--import', 'tsx', path.join(__dirname, 'fixtures', 'oversized-input.ts')];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: path.join(__dirname, '..', '..') });
  refusals = JSON.parse(stdout);
}, 180_000);

test.each([
  ['text of 100 MB', SIZE],
  ['rows of 100 MB', SIZE],
  ['a key of 100 MB', SIZE],
  ['one array referred to 2^60 times', SIZE],
  ['job parameters of 100 MB', SIZE],
  ['metadata of 100 MB', 'is over its limit (8192 bytes)'],
  ['arrays 100,000 deep', DEPTH],
  ['objects 100,000 deep', DEPTH],
  ['metadata 100,000 deep', DEPTH],
  ['a cron of 1 MB to preview', CRON],
  ['a cron of 1 MB to store', CRON],
  ['a cron of 1 MB to declare', CRON],
])('under a 512 MB heap, %s is refused with little work and the limit named', (name, limit) => {
  const { message, cpuMillis } = refusals[name]!;

  expect(message).toContain(limit);
  expect(message.length).toBeLessThan(400);
  expect(cpuMillis).toBeLessThan(3000);
});
