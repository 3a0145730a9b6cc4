import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { build } from 'esbuild';
import { uniqueName } from '../support/harness';
import { createApp, run } from './fixtures/installing';
import { root } from './fixtures/manifest';

jest.setTimeout(300_000);

const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'typeorm-outbox-nest-'));
const bundle = path.join(folder, 'main.js');

beforeAll(() =>
  build({
    entryPoints: [path.join(__dirname, 'fixtures/nest-order-app.ts')],
    outfile: bundle,
    bundle: true,
    platform: 'node',
    external: ['@nestjs/*', 'typeorm', 'reflect-metadata'],
    // Bundling our sources takes the ES module builds of their dependencies, and one of those reads its own address.
    define: { 'import.meta.url': '__filename' },
  }),
);
afterAll(() => fs.rmSync(folder, { recursive: true, force: true }));

const SERVICES = ['deep', 'feature', 'global', 'global that enqueues', 'needed by a global', 'root', 'settings'];

async function expectPromisedOrder(cwd: string, ...command: [string, ...string[]]) {
  const steps: string[] = JSON.parse(await run(cwd, ...command, uniqueName()));
  expect({
    first: steps.slice(0, SERVICES.length).sort(),
    then: steps.slice(SERVICES.length, -SERVICES.length),
    last: steps.slice(-SERVICES.length).sort(),
  }).toEqual({
    first: SERVICES.map((name) => `${name} starts`).sort(),
    then: ['handled', 'handled'],
    last: SERVICES.map((name) => `${name} ends`).sort(),
  });
}

describe('consumers start after every service, and running handlers finish before any service ends', () => {
  // Under `npm run test:latest`, this is the newest NestJS.
  test('on the installed NestJS', () =>
    expectPromisedOrder(folder, 'env', `NODE_PATH=${path.join(root, 'node_modules')}`, 'node', bundle));

  // Each of these orders its hooks in another way. The versions are exact, so that a new release cannot fail this test.
  test.each([
    { nest: '10.0.0', nestTypeorm: '10.0.0', typeorm: '0.3.31' },
    { nest: '10.4.22', nestTypeorm: '10.0.2', typeorm: '0.3.31' },
    { nest: '12.8.0', nestTypeorm: '12.0.4', typeorm: '1.1.4' },
  ])('on NestJS $nest', async ({ nest, nestTypeorm, typeorm }) => {
    const app = path.join(folder, nest);
    const nestPackages = [`@nestjs/common@${nest}`, `@nestjs/core@${nest}`, `@nestjs/typeorm@${nestTypeorm}`];
    await createApp(app, [...nestPackages, `typeorm@${typeorm}`, 'pg@8.23']);
    fs.copyFileSync(bundle, path.join(app, 'main.js'));
    await expectPromisedOrder(app, 'node', 'main.js');
  });
});
