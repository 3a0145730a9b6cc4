import type { EntityManager } from 'typeorm';
import type { useHarness } from './harness';

/** A business table beside the harness's own, emptied before each test. */
export function useLedger(harness: ReturnType<typeof useHarness>) {
  const table = () => harness.table('ledger');
  beforeAll(() => harness.dataSource.query(`CREATE TABLE ${table()} (amount int NOT NULL)`));
  beforeEach(() => harness.dataSource.query(`DELETE FROM ${table()}`));
  return {
    add: (manager: EntityManager, amount: number) => manager.query(`INSERT INTO ${table()} VALUES (${amount})`),
    async balance(): Promise<number> {
      const [row] = await harness.dataSource.query(`SELECT coalesce(sum(amount), 0) AS total FROM ${table()}`);
      return Number(row.total);
    },
  };
}
