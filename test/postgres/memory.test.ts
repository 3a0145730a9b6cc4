import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineMessage } from 'typeorm-outbox';
import { startChild } from '../support/child';
import { until, useHarness } from '../support/harness';

const MIB = 1024 * 1024;
const HEAP_MIB = 128;
const harness = useHarness();
const Large = defineMessage<string>('large');

test.each([
  // The largest prefetch with which such payloads come with their claim.
  [40, 'Succeeded', 27],
  [130, 'Succeeded', 10_000],
  [130, 'Failed', 10_000],
])(
  'under a 128 MiB heap, %i payloads of 1 MiB end %s with a prefetch of %i, even if results are slow to write',
  async (count, outcome, prefetch) => {
    const payload = 'x'.repeat(MIB - 2);
    const queue = harness.host().queue('autocommit');
    for (let sent = 0; sent < count; sent += 10) await queue.enqueueMany(Large, Array(10).fill({ payload }));
    const lock = harness.dataSource.createQueryRunner();
    await lock.startTransaction();
    await lock.query(`LOCK TABLE ${harness.table('outcome')} IN SHARE MODE`);

    const file = path.join(__dirname, 'fixtures', 'small-heap-worker.ts');
    const env = { OUTCOME: outcome, NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB}` };
    const child = startChild(harness, file, { consumers: { default: { prefetch } } }, env);
    try {
      await child.says('handled 1');
      // Lets it take in as much as it will while no result can be written.
      for (let said = 0; said < child.said.length; await sleep(1000)) said = child.said.length;
    } finally {
      await lock.rollbackTransaction();
      await lock.release();
    }

    await child.says(`handled ${count}`);
    await until(async () => (await harness.count('pending')) === 0);
    expect(await harness.count('outcome', `type = 'large' AND state = '${outcome}' AND attempts = 1`)).toBe(count);
  },
  240_000,
);
