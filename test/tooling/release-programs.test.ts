// Programs that were written for a release compile against today's typings, and run on today's package, once they have
// taken the upgrade step.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { dialect } from '../support/database';
import { builtReleases, type Release } from '../support/release';
import { usageOf } from './fixtures/cli-usage';
import { APP_COMPILER_OPTIONS, copyCheckout, run, runOnDatabase, tool } from './fixtures/installing';
import { manifest, root } from './fixtures/manifest';

jest.setTimeout(300_000);

/** In a file, the first text is replaced by the second. */
type Edit = [file: string, before: string, after: string];

/** The changelog's upgrade step: the migration that a program has stays, and one to version 3 follows it. */
const addMigration = (file: string, version: number, options = ''): Edit => {
  const migration = (to: number) => `messagingMigration({ to: ${to}${options} })`;
  return [file, migration(version), `${migration(version)}, ${migration(3)}`];
};

interface Programs {
  /** All that changes in the release's programs. Those that call `migrate()` need no change. */
  upgradeStep: Edit[];
  /** The steps of its program in fixtures/released-program. */
  steps: string[];
  /** The samples that are run, each with a line from its end. */
  samples: Record<string, string>;
}

const PROGRAMS: Record<Release, Programs> = {
  '0.1.0': {
    upgradeStep: [
      ['program/core.ts', 'messagingMigration({ to: 1,', 'messagingMigration({ to: 3,'],
      ['program/core.ts', 'from: 0, to: 1', 'from: 0, to: 3'],
      addMigration('samples/shop/database.ts', 1),
      addMigration('samples/nest/app.module.ts', 1, ', schema: bindOptions().schema'),
    ],
    steps: ['messages', 'jobs', 'hosts', 'testing', 'otel', 'dashboard', 'nestjs'],
    samples: { shop: 'both exited with code 0', nest: 'both have stopped' },
  },
  '0.2.0': {
    upgradeStep: [
      addMigration('program/main.ts', 2, ', schema'),
      addMigration('samples/shop/database.ts', 2),
      addMigration('samples/nest/app.module.ts', 2, ', schema: bindOptions().schema'),
    ],
    steps: ['events', 'keys', 'throttles', 'workflows', 'batches', 'results'],
    samples: {
      shop: 'both exited with code 0',
      nest: 'both have stopped',
      import: 'prices imported, each once',
      webhooks: 'were delivered on their first attempt',
    },
  },
};

const releases = builtReleases(dialect);
const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'typeorm-outbox-release-')));
const today = path.join(folder, 'today');

beforeAll(async () => {
  fs.symlinkSync(path.join(root, 'node_modules'), path.join(folder, 'node_modules'));
  await copyCheckout(today);
  // `npm run typecheck` has checked the source. The same files come out without the check, and sooner.
  const configFile = path.join(today, 'tsconfig.build.json');
  const config = JSON.parse(fs.readFileSync(configFile, 'utf8'));
  fs.writeFileSync(
    configFile,
    JSON.stringify({ ...config, compilerOptions: { ...config.compilerOptions, noCheck: true } }),
  );
  await run(today, 'npm', 'run', 'build');
});
afterAll(() => fs.rmSync(folder, { recursive: true, force: true }));

/** Compiles copies of these folders in an application that has this build of the package, and the checkout's peers. */
async function compile(app: string, build: string, sources: Record<string, string>, edits: Edit[] = []) {
  for (const [name, source] of Object.entries(sources)) fs.cpSync(source, path.join(app, name), { recursive: true });
  for (const [name, before, after] of edits) {
    const text = fs.readFileSync(path.join(app, name), 'utf8');
    expect(text).toContain(before);
    fs.writeFileSync(path.join(app, name), text.replace(before, after));
  }
  fs.mkdirSync(path.join(app, 'node_modules'));
  fs.symlinkSync(build, path.join(app, 'node_modules', manifest.name));
  const compilerOptions = { ...APP_COMPILER_OPTIONS, lib: ['es2023'], noUncheckedIndexedAccess: true };
  fs.writeFileSync(path.join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  fs.writeFileSync(path.join(app, 'package.json'), '{}');
  await run(app, tool('tsc'));
}

const runSteps = async (app: string) => (await runOnDatabase(app, 'program/main.js')).trim().split('\n').sort();

describe.each(releases)('written for $release', ({ release, folder: releaseFolder }) => {
  const { upgradeStep, steps, samples } = PROGRAMS[release];
  const program = path.join(__dirname, 'fixtures/released-program', release);
  const passed = steps.map((name) => `passed: ${name}`).sort();

  test('the program needs nothing newer than the release', async () => {
    const app = path.join(folder, `${release}-on-release`);
    await compile(app, releaseFolder, { program });
    expect(await runSteps(app)).toEqual(passed);
  });

  describe("after the upgrade step, and compiled against today's typings", () => {
    const app = path.join(folder, `${release}-on-today`);
    const sources = {
      program,
      samples: path.join(releaseFolder, 'samples'),
      // The relay sample, which is compiled but not run, starts its broker with the launcher.
      'test/launcher/index.d.ts': path.join(root, 'test/launcher/index.d.ts'),
    };
    beforeAll(() => compile(app, today, sources, upgradeStep));

    test('the program runs', async () => {
      expect(await runSteps(app)).toEqual(passed);
    });

    test.each(Object.entries(samples))('the %s sample runs', async (name, lastWords) => {
      expect(await runOnDatabase(app, `samples/${name}/demo.js`)).toContain(lastWords);
    });
  });

  test('the command line has every command, argument and flag that the release had', async () => {
    const released = await usageOf(releaseFolder);
    expect(released).toEqual(expect.arrayContaining(['purge --older-than <>', 'schedules run <>', 'list -d <>']));
    expect(await usageOf(today)).toEqual(expect.arrayContaining(released));
  });
});
