import { createMessaging, defineJob, job } from 'typeorm-outbox';
import { flavourOf, startLocalMysql } from '../launcher';
import { connect } from '../support/database';
import { until, useHarness } from '../support/harness';
import { startProxy } from '../support/proxy';

const t = useHarness();
const Ship = defineJob('ship');
const handlers = [job(Ship, () => {})];

/** MySQL wants TLS or its public key for a user's first login. These servers are the test's own. */
const extra = { allowPublicKeyRetrieval: true };

/** A server reads these each time that it starts. */
const settings: Record<string, string> = {};
const stops: (() => Promise<void>)[] = [];

/** A server of this file's own, with the schema in the database `shop`, and a user that read_only applies to. */
async function startServer() {
  const server = await startLocalMysql(flavourOf(process.env.DATABASE_URL)!, { settings });
  stops.push(server.stop);
  const root = await connect({ url: server.url, extra });
  await root.query('CREATE DATABASE shop');
  await root.query(`CREATE USER shop IDENTIFIED BY 'shop'`);
  await root.query('GRANT ALL ON shop.* TO shop');
  const url = Object.assign(new URL(server.url), { username: 'shop', password: 'shop', pathname: '/shop' }).href;
  const dataSource = await connect({ url, extra });
  await createMessaging({ dataSource, schema: t.schema }).migrate();
  await Promise.all([root.destroy(), dataSource.destroy()]);
  return { ...server, rootUrl: server.url, url };
}

let first: Awaited<ReturnType<typeof startServer>>, second: typeof first;
beforeAll(async () => void ([first, second] = [await startServer(), await startServer()]), 240_000);
afterAll(() => Promise.all(stops.map((stop) => stop())));

test('an idle worker leaves an old primary that stays up and read-only', async () => {
  const proxy = await startProxy(first.url);
  t.onCleanup(() => proxy.close());
  const worker = await t.worker(handlers, { dataSource: await t.connect({ url: proxy.url, extra }), lease: '20s' });
  await until(() => worker.status()!.consumers[0]!.lastClaimAt);

  proxy.redirect(second.url);
  await (await t.connect({ url: first.rootUrl, extra })).query('SET GLOBAL read_only = ON');

  const web = t.host({ dataSource: await t.connect({ url: second.url, extra }) });
  const id = await web.jobs('autocommit').schedule(Ship);
  expect(await web.admin.waitFor(id, { timeout: '20s' })).toBe('Succeeded');
  expect(await worker.health()).toMatchObject({ problems: [] });
}, 120_000);

test('a server with innodb_read_only is reported as read-only', async () => {
  const worker = await t.worker(handlers, { dataSource: await t.connect({ url: second.url, extra }) });
  await worker.jobs('autocommit').schedule(Ship, undefined, { orderingKey: 'k', delay: '1h' });

  settings['innodb-read-only'] = 'ON';
  await second.restart();

  const web = t.host({ dataSource: await t.connect({ url: second.url, extra }) });
  await web.start();
  expect((await worker.health()).problems).toContainEqual({ check: 'database', message: 'The database is read-only.' });
}, 120_000);
