import { defineEvent, defineMessage, handler } from 'typeorm-outbox';
import { until, useHarness } from '../support/harness';
import { useLedger } from '../support/ledger';

const t = useHarness({ poolSize: 20 });
const ledger = useLedger(t);
const Task = defineMessage<number>('task');
const Happened = defineEvent<number>('happened');
const ROUNDS = Number(process.env.DEADLOCK_ROUNDS ?? 15);

test.each(['REPEATABLE READ', 'READ COMMITTED'] as const)(
  'under %s, 16 callers with keys of their own meet no deadlock, while 4 workers drain and purge',
  async (level) => {
    const handled = new Set<string>();
    const note = ({ id }: { id: string }) => void handled.add(id);
    const handlers = [handler(Task, note), handler(Happened.subscription('log'), note)];
    const options = {
      consumers: { default: { maxConcurrentHandlers: 10 } },
      retention: { keepFor: '1ms', sweepInterval: 50 },
    };
    const workers = await Promise.all([1, 2, 3, 4].map((n) => t.worker(handlers, { ...options, instanceId: `w${n}` })));
    const web = t.host();
    const committed = new Set<string>();

    // Keys come round again, so that they meet their own rows as those are claimed, deleted and purged.
    const transact = (caller: number, round: number) =>
      t.dataSource.transaction(level, async (tx) => {
        const [queue, key] = [web.queue(tx), `${round % 3}/${caller}`];
        const steps = [
          () => queue.enqueue(Task, round),
          () => queue.enqueue(Task, round, { key, onConflict: round % 2 ? 'replace' : 'ignore' }),
          () => queue.enqueue(Task, round, { orderingKey: key }),
          () => queue.enqueue(Task, round, { idempotencyKey: key, idempotencyWindow: 100 }),
          () => queue.publish(Happened, round, { orderingKey: key }).then(() => queue.enqueue(Task, round)),
        ];
        await ledger.add(tx, 1);
        for (const n of steps.keys()) committed.add(await steps[(n + caller) % steps.length]!());
      });
    await Promise.all(
      Array.from({ length: 16 }, async (_, caller) => {
        for (let round = 0; round < ROUNDS; round++) await transact(caller, round);
      }),
    );

    await until(async () => (await t.count('pending')) === 0);
    expect([...committed].filter((id) => !handled.has(id))).toEqual([]);
    expect(handled.size).toBe(committed.size + 16 * ROUNDS);
    expect(await ledger.balance()).toBe(16 * ROUNDS);
    expect(await t.count('waiting_key')).toBe(0);
    await until(async () => (await t.count('outcome', `type = 'task'`)) === 0, 'the purge');
    expect(workers.flatMap(({ logs }) => logs)).toEqual([]);
  },
  180_000,
);

test('a cancel and a replace of one key take their locks in the same order', async () => {
  const web = t.host();
  const replace = (tx) => web.queue(tx).enqueue(Task, 1, { key: 'k', onConflict: 'replace', delay: '1h' });
  for (let round = 0; round < 40; round++) {
    const id = await replace('autocommit');
    const [answer] = await Promise.all([
      t.dataSource.transaction((tx) => web.queue(tx).cancel(id)),
      t.dataSource.transaction((tx) => replace(tx).then(() => replace(tx))),
    ]);
    expect(answer).toBe('cancelled');
  }
  expect(await t.count('waiting_key')).toBe(await t.count('pending'));
});
