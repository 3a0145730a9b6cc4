// Logical replication copies the rows of a database, and leaves each sequence at its start.
import { defineMessage, defineSignal, defineWorkflow, handler, workflow } from 'typeorm-outbox';
import { useHarness } from '../support/harness';

const harness = useHarness();
const consumers = { default: {} };
const Change = defineMessage<number>('change');
const Count = defineWorkflow('count');
const Counted = defineSignal<number>('counted');

async function resetSequences() {
  const sequences = await harness.dataSource.query('SELECT sequencename FROM pg_sequences WHERE schemaname = $1', [
    harness.schema,
  ]);
  for (const { sequencename } of sequences)
    await harness.dataSource.query(`ALTER SEQUENCE ${harness.table(sequencename)} RESTART`);
}

describe.each(['start', 'migrate'] as const)('after %s()', (call) => {
  test('a new message goes behind those that wait on its key', async () => {
    const host = harness.host();
    const enqueue = (n: number) => host.queue('autocommit').enqueue(Change, n, { orderingKey: 'k' });
    for (const n of [1, 2, 3]) await enqueue(n);
    await resetSequences();

    await Promise.all([host[call](), harness.host()[call]()]);
    await enqueue(4);

    const ran: number[] = [];
    await harness.host({ consumers, handlers: [handler(Change, ({ payload }) => void ran.push(payload))] }).drain();
    expect(ran).toEqual([1, 2, 3, 4]);
  });

  test('a new signal goes behind those that a workflow has not read', async () => {
    const host = harness.host();
    const id = await host.jobs('autocommit').schedule(Count);
    for (const n of [1, 2]) await host.jobs('autocommit').signal(id, Counted, n);
    await resetSequences();

    await host[call]();
    await host.jobs('autocommit').signal(id, Counted, 3);

    let counted: number[] = [];
    const count = workflow(Count, async (_, flow) => {
      counted = [await flow.waitFor('a', Counted), await flow.waitFor('b', Counted), await flow.waitFor('c', Counted)];
    });
    await harness.host({ consumers, handlers: [count] }).drain();
    expect(counted).toEqual([1, 2, 3]);
  });
});
