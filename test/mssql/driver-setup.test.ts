import { inspect } from 'node:util';
import mssql from 'mssql';
import type { DataSource } from 'typeorm';
import { QueryFailedError } from 'typeorm';
import { defineMessage, handler } from 'typeorm-outbox';
import type { Overrides } from '../support/database';
import { uniqueName, useHarness } from '../support/harness';

const t = useHarness();
const Note = defineMessage<string>('note');

/** The parts of a connection of tedious that stand in here for a server's failover. */
interface Connection {
  readonly config: { authentication: { options: { password: string } } };
  execSql(request: { sqlTextOrProcedure: string }): void;
}

/** Answers each enqueue on this connection with a server's error, which no test server can be made to raise. */
function failEnqueues(connection: Connection, number: number, message: string) {
  const execSql = connection.execSql.bind(connection);
  connection.execSql = (request) => {
    if (!request.sqlTextOrProcedure.includes('INSERT')) return execSql(request);
    const emitter = connection as unknown as NodeJS.EventEmitter;
    emitter.prependOnceListener('errorMessage', (token) => Object.assign(token, { number, message }));
    request.sqlTextOrProcedure = `THROW 50000, N'${message.replaceAll("'", "''")}', 1;`;
    execSql(request);
  };
}

async function exercise(options: Overrides) {
  const dataSource = await t.connect(options);
  const payload = 'long '.repeat(2000);
  const seen: string[] = [];
  const worker = await t.worker([handler(Note, (message) => void seen.push(message.payload))], { dataSource });
  const availableAt = new Date('2100-01-02T03:04:05.678Z');
  const waiting = await worker.queue('autocommit').enqueue(Note, payload, { key: 'k', availableAt, priority: 3 });

  expect(await dataSource.transaction((tx) => worker.queue(tx).enqueue(Note, 'twin', { key: 'k' }))).toBe(waiting);
  expect(await worker.admin.get(waiting)).toMatchObject({ state: 'New', availableAt, priority: 3, payload });
  await t.reaches(await worker.queue('autocommit').enqueue(Note, payload), 'Succeeded');
  expect(seen).toEqual([payload]);
  return dataSource;
}

describe('messages are written, run and read', () => {
  test("under value handlers, which still apply to the application's queries", async () => {
    t.onCleanup(() => mssql.valueHandler.clear());
    for (const type of [mssql.Int, mssql.Float, mssql.Bit]) mssql.valueHandler.set(type, (value) => `<${value}>`);
    const dataSource = await exercise({});
    expect(await dataSource.query('SELECT CAST(1 AS int) AS n')).toEqual([{ n: '<1>' }]);
  });

  test("under a columnNameReplacer, which still applies to the application's queries", async () => {
    const columnNameReplacer = (name: string) => (/^(db|schema)_name$/.test(name) ? name : name.toUpperCase());
    const dataSource = await exercise({ options: { columnNameReplacer } } as Overrides);
    expect(await dataSource.query('SELECT 1 AS n')).toEqual([{ N: 1 }]);
  });

  test('under camelCaseColumns and a small textsize', async () => {
    await exercise({ options: { camelCaseColumns: true, textsize: 100 } } as Overrides);
  });
});

test("the application's pooled connection keeps the isolation level that it was configured with", async () => {
  const dataSource = await t.connect({ poolSize: 1, options: { connectionIsolationLevel: 'READ UNCOMMITTED' } });
  const level = (source: DataSource) =>
    source.query('SELECT transaction_isolation_level AS level FROM sys.dm_exec_sessions WHERE session_id = @@SPID');
  expect(await level(dataSource)).toEqual([{ level: 1 }]);

  await t.host({ dataSource, schema: uniqueName() }).migrate();
  expect(await level(dataSource)).toEqual([{ level: 1 }]);
  const items = Array.from({ length: 2101 }, () => ({ payload: 'x' }));
  await t.host({ dataSource }).queue('autocommit').enqueueMany(Note, items);
  expect(await level(dataSource)).toEqual([{ level: 1 }]);
});

describe('a refused login', () => {
  /** A DataSource with an empty pool, whose next logins are refused. */
  async function refusing(times: number) {
    const logins = { refused: 0, left: 0 };
    const beforeConnect = (connection: Connection) => {
      if (logins.left-- <= 0) return;
      logins.refused++;
      connection.config.authentication.options.password = 'wrong';
    };
    const dataSource = await t.connect({ poolSize: 1, extra: { beforeConnect } });
    const pool = (dataSource.driver as unknown as { master: Record<string, (arg: unknown) => never> }).master;
    const idle: { close(): void } = await pool.acquire!({});
    idle.close();
    pool.release!(idle);
    logins.left = times;
    return { logins, queue: t.host({ dataSource }).queue('autocommit') };
  }

  test('is tried again', async () => {
    const { logins, queue } = await refusing(2);
    await queue.enqueue(Note, 'x');
    expect({ refusedLogins: logins.refused, bodies: await t.count('body') }).toEqual({ refusedLogins: 2, bodies: 1 });
  });

  test('is given up after five tries', async () => {
    const { logins, queue } = await refusing(Infinity);
    await expect(queue.enqueue(Note, 'x')).rejects.toMatchObject({ code: 'ELOGIN' });
    expect(logins.refused).toBe(5);
  });
});

describe('a connection that has become read-only', () => {
  function stale(connections: number) {
    const beforeConnect = (connection: Connection) => {
      if (connections-- > 0) failEnqueues(connection, 3906, 'The database is read-only.');
    };
    return t.connect({ poolSize: 1, extra: { beforeConnect } });
  }
  // The pool makes one connection to test its options, and ends it.
  const FIRST = 2;

  test('is passed over by an autocommit enqueue', async () => {
    const web = t.host({ dataSource: await stale(FIRST) });
    await web.queue('autocommit').enqueue(Note, 'x');
    expect(await t.count('body')).toBe(1);
  });

  test("leaves the pool once an enqueue in a caller's transaction has met it", async () => {
    const dataSource = await stale(FIRST);
    const enqueue = () => dataSource.transaction((tx) => t.host({ dataSource }).queue(tx).enqueue(Note, 'x'));
    await expect(enqueue()).rejects.toMatchObject({ number: 3906 });
    await enqueue();
    expect(await t.count('body')).toBe(1);
  });

  test('is not tried for ever when new ones are read-only too', async () => {
    const web = t.host({ dataSource: await stale(Infinity) });
    await expect(web.queue('autocommit').enqueue(Note, 'x')).rejects.toMatchObject({ number: 3906 });
  });
});

test.each([
  [2601, "Cannot insert duplicate key row with unique index 'ix'. The duplicate key value is (hunter2, a)."],
  [2628, "String or binary data would be truncated in column 'ix'. Truncated value: 'hunter2'."],
  [245, "Conversion failed when converting the nvarchar value 'hunter2' to data type int."],
])('a value that the server quotes in error %i is hidden', async (number, message) => {
  const beforeConnect = (connection: Connection) => failEnqueues(connection, number, message);
  const web = t.host({ dataSource: await t.connect({ extra: { beforeConnect } }) });
  const error = await web
    .queue('autocommit')
    .enqueue(Note, 'x')
    .catch((thrown) => thrown);

  expect(error).toBeInstanceOf(QueryFailedError);
  expect(error).toMatchObject({ number, message: expect.stringContaining(message.slice(0, 40)) });
  expect(inspect(error, { depth: null, showHidden: true })).not.toContain('hunter2');
});
