// Private members of the drivers are checked before they are relied on. Each test takes one of them away.
import { EventEmitter } from 'node:events';
import mysql from 'mysql2';
import pg from 'pg';
import { DataSource, type QueryRunner } from 'typeorm';
import { ConfigurationError, createMessaging, defineMessage } from 'typeorm-outbox';
import type { Transaction } from '../../lib/drivers/mssql';
import { MssqlTransactionMonitor } from '../../lib/drivers/mssql-monitor';
import { monitorOf } from '../../lib/drivers/mysql-monitor';
import { requireConnectionInternals, requirePoolInternals } from '../../lib/drivers/mysql2';
import type { Connection, Mysql2, Pool } from '../../lib/drivers/mysql2';
import { requireClientInternals } from '../../lib/drivers/postgres-client';
import { postgresDriver } from '../../lib/typeorm/postgres-driver';
import { stubbedOptions } from '../tsql/driver-stub';

const refusal = (library: string, member: string) =>
  new RegExp(`version of ${library}, because ${member} is gone.*before ${library} \\d+\\.\\d+\\.\\d+\\.$`);

function without<T extends object>(object: T, member: string): T {
  Reflect.deleteProperty(object, member);
  return object;
}

describe('mysql2', () => {
  // A pool opens no connection until it is asked for one.
  const newPool = () => mysql.createPool({ host: '127.0.0.1' }) as unknown as Pool;
  const newConnection = (config = {}) =>
    Object.assign(new EventEmitter(), {
      config,
      stream: {},
      _command: null,
      addCommand: jest.fn(),
      release: jest.fn(),
      destroy: jest.fn(),
    }) as unknown as Connection;

  test('the pool of the installed version is accepted', () => {
    expect(() => requirePoolInternals(newPool())).not.toThrow();
  });

  test.each(['_closed', '_allConnections', '_freeConnections'])('a pool without %s is refused', (member) => {
    expect(() => requirePoolInternals(without(newPool(), member))).toThrow(refusal('mysql2', `pool.${member}`));
  });

  test('a connection without _command is refused', () => {
    const connection = without(newConnection(), '_command');
    expect(() => requireConnectionInternals(connection)).toThrow(refusal('mysql2', 'Connection._command'));
  });

  test('with pipelining, a statement that cannot be kept out of the pipeline is refused and not sent', async () => {
    const real = mysql as unknown as Mysql2;
    const changed: Mysql2 = { ...real, createQuery: (...args) => without(real.createQuery(...args), '_pipelinable') };
    const connection = newConnection({ pipelining: 10 });
    const { addCommand } = connection;

    const sent = monitorOf(changed, connection).sendInTransaction('SELECT 1');

    await expect(sent).rejects.toThrow(refusal('mysql2', 'Query._pipelinable'));
    expect(addCommand).not.toHaveBeenCalled();
  });
});

test('a client of pg must show its running query, under the old name or the new', () => {
  const client = (fields: object) =>
    ({ connection: {}, readyForQuery: true, processID: 1, secretKey: 1, ...fields }) as never;
  expect(() => requireClientInternals(client({ activeQuery: null }))).not.toThrow();
  expect(() => requireClientInternals(client({ _activeQuery: null }))).not.toThrow();
  expect(() => requireClientInternals(client({}))).toThrow(refusal('pg', 'Client._activeQuery'));
});

describe('mssql', () => {
  const monitor = (transaction: object) => () =>
    new MssqlTransactionMonitor(transaction as Transaction, () => undefined);

  test('a transaction that does not show its connection is refused', () => {
    expect(monitor({})).toThrow(refusal('mssql', 'Transaction._acquiredConnection'));
  });

  test("a connection that does not show its transaction's state is refused", () => {
    const connection = { currentTransactionDescriptor: () => Buffer.alloc(8) };
    expect(monitor({ _acquiredConnection: connection })).toThrow(refusal('tedious', 'Connection.inTransaction'));
  });
});

describe('TypeORM', () => {
  const Task = defineMessage('task');

  test('a runner that does not count its transactions is refused', async () => {
    const dataSource = await new DataSource(stubbedOptions(() => [[{}]])).initialize();
    const runner: QueryRunner = without(dataSource.createQueryRunner(), 'transactionDepth');

    const enqueued = createMessaging({ dataSource }).queue(runner).enqueue(Task, 1);

    await expect(enqueued).rejects.toThrow(ConfigurationError);
    await expect(enqueued).rejects.toThrow(refusal('TypeORM', 'queryRunner.transactionDepth'));
    await dataSource.destroy();
  });

  test('a PostgreSQL driver without its list of runners is refused', () => {
    const driver = { postgres: pg, master: new pg.Pool() };
    const dataSource = { driver } as unknown as DataSource;
    expect(() => postgresDriver(dataSource)).toThrow(refusal('TypeORM', 'driver.connectedQueryRunners'));
  });
});
