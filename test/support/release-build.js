// Builds a released package from the git history. It is plain JavaScript so that the benchmark can use it too.
const { execFileSync, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');

/** Each release, with the schema version that it installs and the dialects that it runs on. */
const RELEASES = {
  '0.1.0': { commit: '9b44612979afcd3daf0c0431aafffd8ecff97e8a', schemaVersion: 1, dialects: ['postgres', 'mssql'] },
  '0.2.0': {
    commit: '01b46409a439e039de44804f92087cebc603441e',
    schemaVersion: 2,
    dialects: ['postgres', 'mssql', 'mysql'],
  },
};

/** The one release whose processes may run beside today's code. */
const LAST_RELEASE = '0.2.0';

const ROOT = path.resolve(__dirname, '../..');

/** Inside node_modules, the release loads the checkout's own copy of TypeORM and of every other package. */
const CACHE = path.join(ROOT, 'node_modules/.cache/typeorm-outbox');

const SOURCES = ['package.json', 'tsconfig.json', 'tsconfig.build.json', 'lib', 'schema', 'samples'];
const API_REPORT = 'test/tooling/api-report.txt';

function unpack(repository, commit, folder) {
  if (spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: repository }).status !== 0) {
    throw new Error(
      `The released commit ${commit.slice(0, 7)} is not in the git history of ${repository}. ` +
        'In a shallow clone, run `git fetch --unshallow`.',
    );
  }
  const archive = path.join(folder, 'release.tar');
  execFileSync('git', ['archive', '--output', archive, commit, ...SOURCES, API_REPORT], { cwd: repository });
  execFileSync('tar', ['-xf', archive], { cwd: folder });
  fs.rmSync(archive);
}

function compile(folder) {
  const run = (tool, ...args) =>
    execFileSync(process.execPath, [path.join(ROOT, 'node_modules/.bin', tool), ...args], { cwd: folder });
  run('tsc', '-p', 'tsconfig.build.json', '--noCheck');
  run('tsx', 'lib/dashboard/build.ts', 'dist');
}

/**
 * Gives the folder of the built release, which holds its package.json, dist, schema, samples and API report. Only the
 * first call builds. Each process builds in a folder of its own and then renames it, so nobody sees half a build.
 */
function buildRelease({ release = LAST_RELEASE, repository = ROOT, cache = CACHE } = {}) {
  const { commit } = RELEASES[release];
  const folder = path.join(cache, commit);
  if (!fs.existsSync(folder)) {
    fs.mkdirSync(cache, { recursive: true });
    const draft = fs.mkdtempSync(path.join(cache, 'draft-'));
    try {
      unpack(repository, commit, draft);
      compile(draft);
      fs.renameSync(draft, folder);
    } catch (error) {
      // The rename fails when another process has finished first, and its build is as good as ours.
      if (!fs.existsSync(folder)) throw error;
    } finally {
      fs.rmSync(draft, { recursive: true, force: true });
    }
  }
  return fs.realpathSync(folder);
}

module.exports = { API_REPORT, LAST_RELEASE, RELEASES, buildRelease };
