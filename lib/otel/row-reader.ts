import { diag } from '@opentelemetry/api';
import { SYSTEM } from './conventions';

/** Well under the SDK's own limit, so that a database that hangs does not hold up the application's other metrics. */
const TIMEOUT_MS = 5000;

/**
 * Makes a function that reads rows for gauges, and never rejects. A row that an earlier read gave and this one does not
 * is reported with the values of `empty`, because a metrics backend would keep showing its last values.
 */
export function rowReader<Row>(
  what: string,
  read: () => Promise<Row[]>,
  keyOf: (row: Row) => string,
  empty: Partial<NoInfer<Row>>,
): () => Promise<Row[]> {
  const seen = new Map<string, Row>();
  let query: Promise<Row[]> | undefined;
  return async () => {
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<never>((_, reject) => {
      timer = setTimeout(reject, TIMEOUT_MS, new Error(`No answer in ${TIMEOUT_MS} ms.`));
    });
    try {
      // Collections share a query that is under way, or they would pile up behind an exhausted pool.
      query ??= read().finally(() => (query = undefined));
      const rows = await Promise.race([query, timeout]);
      for (const [key, row] of seen) seen.set(key, { ...row, ...empty });
      for (const row of rows) seen.set(keyOf(row), row);
      return [...seen.values()];
    } catch (error) {
      diag.warn(`${SYSTEM} could not read ${what}: ${String(error)}`);
      return [];
    } finally {
      clearTimeout(timer);
    }
  };
}
