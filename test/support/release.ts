// The released packages, for tests of what stays compatible. Importing this file builds the last release, once for a
// checkout, so that the build counts against no test's timeout. A fixture that runs as a child process may import it too.
import { createRequire } from 'node:module';
import path from 'node:path';
import { buildRelease, LAST_RELEASE, RELEASES, type Release } from './release-build';

export { LAST_RELEASE, RELEASES, type Release } from './release-build';

/** The last release's root: package.json, dist, schema and samples. Plain Node can `require` it. */
export const releaseFolder = buildRelease();

/** The last release's command line, to run with `node`. */
export const releaseBin = path.join(releaseFolder, 'dist/cli/bin.js');

/** Builds all releases, or those that run on a dialect, oldest first. Call it outside any test, since a build is slow. */
export function builtReleases(dialect?: string) {
  return (Object.keys(RELEASES) as Release[])
    .filter((release) => !dialect || RELEASES[release].dialects.includes(dialect))
    .map((release) => ({ release, ...RELEASES[release], folder: buildRelease({ release }) }));
}

/** These are today's types, which also name what has been added since the release. */
interface EntryPoints {
  '.': typeof import('typeorm-outbox');
  nestjs: typeof import('typeorm-outbox/nestjs');
  testing: typeof import('typeorm-outbox/testing');
  dashboard: typeof import('typeorm-outbox/dashboard');
  otel: typeof import('typeorm-outbox/otel');
}

/**
 * Loads an entry point of a release into this process, where it shares TypeORM with today's code. Its classes are its
 * own, so give it definitions and handlers that it made: `loadRelease().defineJob(…)`.
 */
export function loadRelease<Name extends keyof EntryPoints = '.'>(
  name?: Name,
  release: Release = LAST_RELEASE,
): EntryPoints[Name] {
  return createRequire(__filename)(path.join(buildRelease({ release }), 'dist', name ?? '.', 'index.js'));
}
