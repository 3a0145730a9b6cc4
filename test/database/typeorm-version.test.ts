import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { useHarness } from '../support/harness';

const harness = useHarness();

// `manager.dataSource` came with 1.0.
const isVersion1 = process.env.TYPEORM_ALIAS === undefined;
const version = isVersion1 ? '1.x' : '0.3';

test(`the suite runs on TypeORM ${version}`, () => {
  expect('dataSource' in harness.dataSource.manager).toBe(isVersion1);
});

test.each([
  ['commonjs', "const { EntityManager } = require('typeorm')"],
  ['module', "import { EntityManager } from 'typeorm'"],
])(`a child process of type %s loads TypeORM ${version}`, async (type, load) => {
  const script = `${load}; process.stdout.write(String('dataSource' in new EntityManager({})))`;
  const { stdout } = await promisify(execFile)('node', ['--import', 'tsx', `--input-type=${type}`, '-e', script], {
    env: process.env,
  });
  expect(stdout).toBe(String(isVersion1));
});
