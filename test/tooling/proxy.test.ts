import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'pg';
import { connect } from '../support/database';
import { until } from '../support/harness';
import { COMMIT, type DatabaseProxy, sent, startProxy } from '../support/proxy';

let proxy: DatabaseProxy;
beforeEach(async () => {
  proxy = await startProxy();
});
afterEach(() => proxy.close());

async function open(): Promise<Client> {
  const client = new Client(proxy.url).on('error', () => {});
  await client.connect();
  return client;
}

const outcome = (work: Promise<unknown>) =>
  work.then(
    () => 'answered',
    () => 'failed',
  );
const soon = (result: Promise<string>) => Promise.race([result, sleep(300, 'waiting')]);

it('cuts the connections that sent given bytes', async () => {
  const [listener, other] = [await open(), await open()];
  await listener.query('LISTEN news');
  expect(proxy.cut(sent('LISTEN'))).toBe(1);
  expect(await outcome(listener.query('SELECT 1'))).toBe('failed');
  expect(await outcome(other.query('SELECT 1'))).toBe('answered');
});

it('drops traffic silently, and on healing cuts only the connections that lost some', async () => {
  const [busy, idle] = [await open(), await open()];
  proxy.blackhole();
  const [query, login] = [outcome(busy.query('SELECT 1')), outcome(open())];
  const [ofQuery, ofLogin] = await Promise.all([soon(query), soon(login)]);
  expect({ ofQuery, ofLogin }).toEqual({ ofQuery: 'waiting', ofLogin: 'waiting' });
  await until(() => proxy.count(({ damaged }) => damaged) === 2);
  proxy.heal();
  expect(await query).toBe('failed');
  expect(await outcome(idle.query('SELECT 1'))).toBe('answered');
});

it('refuses connections and counts the attempts', async () => {
  proxy.refuse();
  expect(await outcome(open())).toBe('failed');
  proxy.heal();
  await (await open()).end();
  expect(proxy.attempts).toBe(2);
});

it('delays both directions', async () => {
  const client = await open();
  proxy.delay(100);
  const start = performance.now();
  await client.query('SELECT 1');
  expect(performance.now() - start).toBeGreaterThanOrEqual(200);
});

it.each([
  ['cutAfter', 'failed'],
  ['dropAfter', 'waiting'],
] as const)('%s lets a commit through and loses its reply', async (fault, expected) => {
  const table = `proxy_${fault}`;
  const client = await open();
  const sprung = proxy[fault](COMMIT);
  await client.query('BEGIN ISOLATION LEVEL READ COMMITTED');
  await client.query(`CREATE TABLE ${table} AS SELECT 1 AS n`);
  const commit = outcome(client.query('COMMIT'));
  await sprung;
  expect(await (expected === 'waiting' ? soon(commit) : commit)).toBe(expected);

  const dataSource = await connect({ url: proxy.url });
  try {
    expect(await dataSource.query(`SELECT n FROM ${table}`)).toEqual([{ n: 1 }]);
    await dataSource.query(`DROP TABLE ${table}`);
  } finally {
    await dataSource.destroy();
  }
});
