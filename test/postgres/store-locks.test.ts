import { randomUUID } from 'node:crypto';
import { dialectOf } from '../../lib/messaging/dialects';
import { abandon } from '../../lib/storage/recover';
import { gate, until } from '../support/harness';
import { interceptingClient } from '../support/postgres-statements';
import { ERROR, settlement, useStore } from '../support/store';

const kit = useStore();
const { harness } = kit;
const add = (count: number) => kit.add(...Array.from({ length: count }, () => ({})));

test.each([
  ['new', () => undefined],
  ['back from a claim', async () => abandon(kit.worker.connections, (await kit.take({ limit: 200 }))[0]!.token)],
])('200 cancels of messages that are %s overflow no cache of subtransactions', async (_, prepare) => {
  const ids = await add(200);
  await prepare();
  const caller = await kit.begin();

  for (const id of ids) expect(await kit.store.cancel(caller, id)).toBe('cancelled');

  // An exported snapshot counts the subtransactions of its transaction. The cache holds 64.
  const [{ text }] = await caller.runner.query(`SELECT pg_read_file('pg_snapshots/' || pg_export_snapshot()) AS text`);
  expect(Number(/^sxcnt:(\d+)/m.exec(text)![1])).toBeLessThan(64);
  expect(await kit.take()).toEqual([]);
  await caller.commit();
  expect(await harness.count('message', `state = 'Cancelled'`)).toBe(200);
});

test.each([0, 20])(
  'a cancel that loses to a claim keeps no lock, after %i others in its transaction',
  async (count) => {
    const [contested, ...others] = await add(count + 1);
    const [caller, claimer, token] = [await kit.begin(), await kit.begin(), randomUUID()];
    for (const id of others) await kit.store.cancel(caller, id);
    const claim = `${harness.table('claim_messages')}('s', '{a}', '{1}', 1, 1, $1, 'one', 60000, 1000, NULL, NULL)`;
    await claimer.runner.query(`SELECT * FROM ${claim}`, [token]);

    const result = kit.store.cancel(caller, contested!);
    const blocked = 'SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))';
    await until(async () => (await claimer.runner.query(blocked)).length > 0);
    await claimer.commit();

    expect(await result).toBe('requested');
    expect(await kit.worker.settle([settlement({ id: contested!, token })])).toEqual(['Succeeded']);
  },
);

test('a worker that freezes while it settles a failure loses its locks, and writes nothing when it thaws', async () => {
  const ids = await add(1);
  const [frozen, thawed] = [gate(), gate()];
  let isSettling = false;
  const Client = interceptingClient(({ text }) => {
    if (!isSettling || text !== 'COMMIT') return;
    frozen.open();
    return thawed.opened;
  });
  kit.store = dialectOf('postgres').createStore(await harness.connect({ extra: { Client } }), harness.schema);
  const worker = await kit.open({ instanceId: 'frozen', lease: 1000 });
  const [claim] = await kit.take({}, worker);
  harness.onCleanup(thawed.open);
  isSettling = true;

  const failure = worker.settle([settlement(claim!, { state: 'Failed', error: ERROR })]).catch((error) => error);
  await frozen.opened;
  expect(await until(async () => (await kit.take())[0])).toMatchObject({ id: ids[0] });
  thawed.open();

  expect(worker.connections.isTransient(await failure)).toBe(true);
  expect(await kit.row(ids[0]!)).toMatchObject({ state: 'InProgress', owner: 'one' });
});
