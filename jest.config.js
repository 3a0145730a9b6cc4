const scheme = /^\w*/.exec(process.env.DATABASE_URL ?? '')[0].toLowerCase();
const dialect = { mssql: 'mssql', mysql: 'mysql', mariadb: 'mysql' }[scheme] ?? 'postgres';
const onDatabase = ['database', dialect];

// `npm run test:typeorm-0.3` names the package that stands in for typeorm, here and in every child process.
const alias = process.env.TYPEORM_ALIAS;
if (alias) {
  const preload = JSON.stringify(require.resolve('./test/support/typeorm-alias.js'));
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --require ${preload}`;
}

const folders = alias ? onDatabase : ['unit', ...onDatabase, ...(dialect === 'postgres' ? ['tooling'] : [])];
const testMatch = folders.map((folder) => `<rootDir>/test/${folder}/**/*.{test,spec}.{ts,js}`);
// The programs of a release must keep running on MySQL and MariaDB too.
if (dialect === 'mysql' && !alias) testMatch.push('<rootDir>/test/tooling/release-programs.test.ts');

// The dashboard's pages reach the database only through `Admin`, whose own tests run on each version of TypeORM.
const BROWSER_TESTS = '/dashboard-(actions|browser|deployed|features|retry-reasons|subscriptions|truth)\\.test';

/** @type {import('jest').Config} */
module.exports = {
  roots: ['<rootDir>/test'],
  testMatch,
  testPathIgnorePatterns: ['/node_modules/', ...(alias ? [BROWSER_TESTS] : [])],
  modulePathIgnorePatterns: ['<rootDir>/test/bench/(.*/)?node_modules/'],
  moduleNameMapper: {
    ...(alias && { '^typeorm(/.*)?$': `${alias}$1` }),
    '^typeorm-outbox$': '<rootDir>/lib/index.ts',
    '^typeorm-outbox/([\\w-]+)$': '<rootDir>/lib/$1/index.ts',
  },
  // `isolatedModules` in tsconfig.json makes ts-jest transpile only; `npm run typecheck` checks types.
  // `commonjs` turns `import()` into `require`, the only loader that jest has without a flag.
  transform: { '\\.ts$': ['ts-jest', { tsconfig: { module: 'commonjs' } }] },
  reporters: ['default', '<rootDir>/test/support/summary-reporter.js'],
  maxWorkers: 2,
  testTimeout: 60_000,
};
