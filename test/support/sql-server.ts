/** The launcher sets it when the server that speaks T-SQL turns out to be Babelfish for PostgreSQL. */
export const onBabelfish = process.env.TEST_ON_BABELFISH === '1';

/** `test`, except on Babelfish, where it is skipped with the reason in its name. */
export function testExceptOnBabelfish(reason: string) {
  if (!onBabelfish) return test;
  const explained = (name: string) => `${name} [not judged on Babelfish: ${reason}]`;
  const skip = (name: string, run: () => unknown) => test.skip(explained(name), run as never);
  const each = (table: unknown[]) => (name: string, run: () => unknown) => test.skip.each(table)(explained(name), run);
  return Object.assign(skip, { each }) as unknown as typeof test;
}

/** For a test that passes over a locked row, or that needs a read to take a lock. */
export const testLocking = testExceptOnBabelfish('it ignores READPAST and UPDLOCK');
