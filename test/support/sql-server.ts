/** The launcher sets it when the server that speaks T-SQL turns out to be Babelfish for PostgreSQL. */
export const onBabelfish = process.env.TEST_ON_BABELFISH === '1';

/** `test`, except on Babelfish, where it is skipped with the reason in its name. */
export function testExceptOnBabelfish(reason: string) {
  return (name: string, run: () => Promise<unknown>, timeout?: number) =>
    onBabelfish ? test.skip(`${name} [not judged on Babelfish: ${reason}]`, run) : test(name, run, timeout);
}

/** For a test that passes over a locked row, or that needs a read to take a lock. */
export const testLocking = testExceptOnBabelfish('it ignores READPAST and UPDLOCK');
