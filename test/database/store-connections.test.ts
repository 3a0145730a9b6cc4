import { SchemaError } from 'typeorm-outbox';
import { dialectOf } from '../../lib/messaging/dialects';
import { CANCEL_NOTIFICATION } from '../../lib/storage/notifications';
import { SCHEMA_VERSION } from '../../lib/storage/schema-version';
import { adapterOf } from '../../lib/typeorm/data-source';
import { transactionOn } from '../../lib/typeorm/open-transaction';
import { dialect, testTransactionalDdl } from '../support/database';
import { uniqueName, until } from '../support/harness';
import { newMessage, settlement, useStore } from '../support/store';

const kit = useStore();
const { harness } = kit;
const emptyStore = () => dialectOf(dialect).createStore(harness.dataSource, uniqueName());

describe('the schema', () => {
  test('is at version 0, and says so on enqueue, until it is migrated', async () => {
    const store = emptyStore();
    expect(await store.schema.version()).toBe(0);
    await expect(store.enqueue('autocommit', [newMessage()])).rejects.toThrow(SchemaError);
    await store.schema.migrate(SCHEMA_VERSION);
    expect(await store.schema.version()).toBe(SCHEMA_VERSION);
  });

  test('keeps its rows through a second migration', async () => {
    await kit.add({});
    await kit.store.schema.migrate(SCHEMA_VERSION);
    expect(await kit.take()).toHaveLength(1);
  });

  testTransactionalDdl("is migrated in a runner's transaction if it has one, and else in its own", async () => {
    const schema = uniqueName();
    const store = dialectOf(dialect).createStore(harness.dataSource, schema);
    const transaction = await kit.begin();
    await dialectOf(dialect).migrateOn(transaction.runner, schema, SCHEMA_VERSION);
    await transaction.rollback();
    expect(await store.schema.version()).toBe(0);
    await dialectOf(dialect).migrateOn(transaction.runner, schema, SCHEMA_VERSION);
    expect(transaction.runner.isTransactionActive).toBe(false);
    expect(await store.schema.version()).toBe(SCHEMA_VERSION);
  });
});

describe("with the application's pool of one", () => {
  async function holdOnlyConnection() {
    const dataSource = await harness.connect({ poolSize: 1 });
    kit.store = dialectOf(dialect).createStore(dataSource, harness.schema);
    const worker = await kit.open();
    const runner = dataSource.createQueryRunner();
    await runner.startTransaction();
    await kit.store.enqueue(transactionOn(runner), [newMessage()]);
    return { worker, runner };
  }

  test('a worker goes on while it is exhausted', async () => {
    await kit.add({});
    const { worker, runner } = await holdOnlyConnection();
    expect(kit.store.pool.size()).toBe(1);
    const claims = await kit.take({}, worker);
    expect(await worker.heartbeat(claims)).toMatchObject({ lost: [], skipped: [] });
    expect(await worker.settle([settlement(claims[0]!)])).toEqual(['Succeeded']);
    await runner.rollbackTransaction();
    await runner.release();
  });

  test('discard rolls back and gives the pool its place back', async () => {
    const { runner } = await holdOnlyConnection();
    await adapterOf(runner.connection).discard(runner);
    await adapterOf(runner.connection).discard(runner);
    await kit.add({});
    expect(await harness.count('body')).toBe(1);
  });
});

test('notifications reach a listener, where the database has them', async () => {
  const heard: unknown[] = [];
  const hear = (what: unknown) => void heard.push(what);
  if (kit.worker.canListen) {
    kit.worker.connections.listen({ onNotification: hear, onError: hear, onConnected: () => hear('connected') });
    await until(() => heard.length > 0);
  }
  await emptyStore().announce(['of another schema']);
  await kit.store.announce(['s', CANCEL_NOTIFICATION]);
  const expected = kit.worker.canListen ? ['connected', 's', CANCEL_NOTIFICATION] : [];
  await until(() => heard.length >= expected.length);
  expect(heard).toEqual(expected);
});

test('a closed worker rejects with a transient error, and can be closed again', async () => {
  await kit.worker.connections.close();
  const error = await kit.take().catch((thrown) => thrown);
  expect(error.message).toEqual(expect.any(String));
  expect(kit.worker.connections.isTransient(error)).toBe(true);
  await kit.worker.connections.close();
});

test('an error of no known kind is not transient, since it may come again for the same row', () => {
  expect(kit.worker.connections.isTransient(new RangeError('Invalid string length'))).toBe(false);
});

test('a claim that got no connection is not in doubt, so no search of the backlog follows it', async () => {
  await kit.add({});
  await kit.worker.connections.close();
  let isInDoubt: boolean | undefined;
  await expect(kit.take({ onDoubt: (doubt) => void (isInDoubt = doubt) })).rejects.toThrow();
  expect(isInDoubt).toBe(false);
});
