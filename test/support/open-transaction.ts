import type { useHarness } from './harness';
import { beginStrict } from './sql-interface';

/** A transaction whose snapshot has begun. It is rolled back after the test, unless it has ended. */
export async function leaveOpen(harness: ReturnType<typeof useHarness>) {
  const runner = await beginStrict(harness.dataSource);
  harness.onCleanup(async () => {
    if (runner.isTransactionActive) await runner.rollbackTransaction();
    await runner.release();
  });
  return runner;
}
