import { ClsPluginTransactional, Propagation, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { ClsModule } from 'nestjs-cls';
import { DataSource, EntitySchema, type EntityManager, type InsertEvent } from 'typeorm';
import { defineJob, defineMessage, handler, Messaging, NoTransactionError } from 'typeorm-outbox';
import { MessagingModule } from 'typeorm-outbox/nestjs';
import * as transactional from 'typeorm-transactional';
import { dialect } from '../support/database';
import { gate, useHarness } from '../support/harness';
import { bootstrap, typeOrm } from '../support/nest';

const harness = useHarness();
const { schema } = harness;
const Ping = defineMessage<string>('ping');
const Remind = defineJob('remind');
const stored = async (ids: string[]) => (await Promise.all(ids.map(harness.get))).map((message) => message?.payload);

/** Runs `work` in a transaction. */
type Transact = <T>(work: () => Promise<T>, propagation?: 'RequiresNew' | 'Nested') => Promise<T>;

async function withTypeormTransactional(options = {}) {
  transactional.initializeTransactionalContext({ storageDriver: transactional.StorageDriver.ASYNC_LOCAL_STORAGE });
  const dataSource = transactional.addTransactionalDataSource(await harness.connect());
  harness.onCleanup(() => transactional.deleteDataSourceByName('default'));
  const modes = { RequiresNew: transactional.Propagation.REQUIRES_NEW, Nested: transactional.Propagation.NESTED };
  const transact: Transact = (work, mode) => transactional.runInTransaction(work, mode && { propagation: modes[mode] });
  return { messaging: harness.host({ dataSource, currentManager: () => dataSource.manager, ...options }), transact };
}

async function withNestjsCls(options = {}) {
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const app = await bootstrap(harness, {
    imports: [
      typeOrm(),
      ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ adapter })] }),
      MessagingModule.forRootAsync({
        inject: [TransactionHost],
        useFactory: (host: TransactionHost<TransactionalAdapterTypeOrm>) => ({
          ...{ schema, pollInterval: 50, ...options },
          currentManager: () => host.tx,
        }),
      }),
    ],
  });
  const host = app.get(TransactionHost);
  const transact: Transact = (work, mode) => host.withTransaction(Propagation[mode ?? 'Required'], work);
  return { messaging: app.get(Messaging), transact };
}

describe.each([
  ['typeorm-transactional', withTypeormTransactional],
  ['@nestjs-cls/transactional', withNestjsCls],
])('with %s', (_, setUp) => {
  test('messages and jobs commit with the ambient transaction, and roll back with it', async () => {
    const { messaging, transact } = await setUp();
    const write = async () => [await messaging.queue().enqueue(Ping, 'a'), await messaging.jobs().schedule(Remind)];
    await expect(transact(() => write().then(() => Promise.reject(new Error('undo'))))).rejects.toThrow('undo');
    expect(await harness.count('pending')).toBe(0);
    await transact(write);
    expect(await harness.count('pending')).toBe(2);
  });

  test('outside a transaction they throw', async () => {
    const { messaging } = await setUp();
    await expect(messaging.queue().enqueue(Ping, 'a')).rejects.toThrow(NoTransactionError);
    await expect(messaging.jobs().schedule(Remind)).rejects.toThrow('currentManager gave no transaction');
  });

  test('work that outlives its transaction throws', async () => {
    const { messaging, transact } = await setUp();
    const committed = gate();
    const { late } = await transact(async () => ({
      late: committed.opened.then(() => messaging.queue().enqueue(Ping, 'a')),
    }));
    committed.open();
    await expect(late).rejects.toThrow(NoTransactionError);
    expect(await harness.count('pending')).toBe(0);
  });

  test('one queue that is kept in a field serves concurrent transactions', async () => {
    const { messaging, transact } = await setUp();
    const queue = messaging.queue();
    const ids: string[] = [];
    const bothOpen = gate();
    let open = 0;
    await Promise.allSettled(
      ['kept', 'undone'].map((payload, index) =>
        transact(async () => {
          if (++open === 2) bothOpen.open();
          await bothOpen.opened;
          ids[index] = await queue.enqueue(Ping, payload);
          if (payload === 'undone') throw new Error('undo');
        }),
      ),
    );
    expect(await stored(ids)).toEqual(['kept', undefined]);
  });

  test("a new inner transaction and 'autocommit' both outlast the outer rollback", async () => {
    const { messaging, transact } = await setUp();
    const ids: string[] = [];
    const outer = transact(async () => {
      ids.push(await transact(() => messaging.queue().enqueue(Ping, 'inner'), 'RequiresNew'));
      ids.push(await messaging.queue('autocommit').enqueue(Ping, 'autocommit'));
      ids.push(await messaging.queue().enqueue(Ping, 'outer'));
      throw new Error('undo');
    });
    await expect(outer).rejects.toThrow('undo');
    expect(await stored(ids)).toEqual(['inner', 'autocommit', undefined]);
  });

  test('a nested rollback takes only its own messages', async () => {
    const { messaging, transact } = await setUp();
    const ids: string[] = [];
    const add = async (payload: string) => ids.push(await messaging.queue().enqueue(Ping, payload));
    await transact(async () => {
      await add('before');
      await transact(() => add('nested').then(() => Promise.reject(new Error('undo'))), 'Nested').catch(
        () => undefined,
      );
      await add('after');
    });
    expect(await stored(ids)).toEqual(['before', undefined, 'after']);
  });

  test("a handler does not inherit its producer's transaction, and can open its own", async () => {
    let refusal: unknown;
    const follow = handler(Ping, async () => {
      refusal = await messaging
        .jobs()
        .schedule(Remind)
        .catch((error) => error);
      await transact(() => messaging.jobs().schedule(Remind));
    });
    const { messaging, transact } = await setUp({ handlers: [follow], consumers: { default: {} } });
    await messaging.start();
    await harness.reaches(await transact(() => messaging.queue().enqueue(Ping, 'a')), 'Succeeded');
    expect(refusal).toBeInstanceOf(NoTransactionError);
    expect(await harness.count('pending')).toBe(1);
  });
});

describe('an entity subscriber', () => {
  const Customer = new EntitySchema<{ name: string }>({
    name: 'customer',
    ...(dialect === 'mysql' ? { tableName: `${schema}_customer` } : { schema }),
    columns: { name: { type: String, length: 20, primary: true } },
  });
  beforeAll(() => harness.dataSource.query(`CREATE TABLE ${harness.table('customer')} (name varchar(20) PRIMARY KEY)`));

  async function setUp() {
    const dataSource = await harness.connect({ entities: [Customer] });
    const messaging = harness.host({ dataSource });
    dataSource.subscribers.push({
      afterInsert: ({ manager, entity }: InsertEvent<{ name: string }>) =>
        messaging.queue(manager).enqueue(Ping, entity.name),
    });
    return dataSource;
  }

  test('enqueues in the transaction that save() opens, for each entity', async () => {
    await (await setUp()).manager.save(Customer, [{ name: 'a' }, { name: 'b' }, { name: 'c' }]);
    expect(await harness.count('pending')).toBe(3);
  });

  test("rolls back with the caller's transaction", async () => {
    const undone = (await setUp()).transaction(async (tx: EntityManager) => {
      await tx.save(Customer, { name: 'd' });
      await tx.insert(Customer, { name: 'e' });
      throw new Error('undo');
    });
    await expect(undone).rejects.toThrow('undo');
    expect(await harness.count('pending')).toBe(0);
  });

  test('throws after a bare insert(), whose row is already committed', async () => {
    await expect((await setUp()).manager.insert(Customer, { name: 'f' })).rejects.toThrow(NoTransactionError);
    expect(await harness.count('customer', "name = 'f'")).toBe(1);
    expect(await harness.count('pending')).toBe(0);
  });
});
