// `npm run nest`: runs main.ts twice, as a web process and as a worker, and checks each outcome.
import assert from 'node:assert/strict';
import { heading, perform, Program, say, until } from '../common/stage.js';
import type { User } from './user.entity.js';

async function start(env: NodeJS.ProcessEnv = {}): Promise<{ program: Program; url: string }> {
  const program = new Program('main', { PORT: '0', ...env });
  return { program, url: (await program.prints('listening on')).split(' ').at(-1)! };
}

perform(async () => {
  heading('1. With no consumers, the application is a web process');
  const web = await start();
  const email = `user-${Date.now()}@example.com`;
  const status = async (): Promise<string | undefined> =>
    ((await (await fetch(`${web.url}/users`)).json()) as User[]).find((user) => user.email === email)?.status;
  const headers = { 'content-type': 'application/json' };
  await fetch(`${web.url}/users`, { method: 'POST', headers, body: JSON.stringify({ email }) });
  assert.equal(await status(), 'registered');
  say('demo', `${email} is registered, and its message waits`);

  heading('2. With MESSAGING_CONSUMERS=default, the same code is a worker');
  const worker = await start({ MESSAGING_CONSUMERS: 'default' });
  await worker.program.prints(`mail to ${email}: Welcome`);
  await until('the user to be welcomed', async () => (await status()) === 'welcomed');
  const health = await fetch(`${worker.url}/health`);
  say('demo', `GET /health -> ${health.status} ${await health.text()}`);
  assert.equal(health.status, 200);

  heading('3. SIGTERM stops both');
  // Nest raises the signal again once its shutdown hooks have run.
  assert.deepEqual(await Promise.all([web.program.stop(), worker.program.stop()]), ['SIGTERM', 'SIGTERM']);
  say('demo', 'both have stopped');
});
