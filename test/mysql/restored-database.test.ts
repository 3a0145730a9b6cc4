import { defineMessage, handler, SchemaError, schemaSql } from 'typeorm-outbox';
import { applySql, catalogOf } from '../support/catalog';
import { uniqueName, useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';

const t = useHarness();
const Change = defineMessage<number>('change');
const run = (sql: string) => t.dataSource.query(sql);
const MANUAL_RIGHTS = 'SELECT, INSERT, UPDATE, DELETE, EXECUTE';

async function hostWith(rights: string) {
  const url = new URL(process.env.DATABASE_URL!);
  Object.assign(url, { username: uniqueName('u'), password: uniqueName('P1') });
  await run(`CREATE USER ${url.username} IDENTIFIED BY '${url.password}'`);
  t.onCleanup(() => run(`DROP USER ${url.username}`));
  await run(`GRANT ${rights} ON ${url.pathname.slice(1)}.* TO ${url.username}`);
  return t.host({ dataSource: await t.connect({ url: url.href, extra: { allowPublicKeyRetrieval: true } }) });
}

const enqueue = (n: number) => t.host().queue('autocommit').enqueue(Change, n, { orderingKey: 'k' });

test.each(['start', 'migrate'] as const)(
  '%s() keeps the order of a key after AUTO_INCREMENT is reset',
  async (call) => {
    for (const n of [1, 2, 3]) await enqueue(n);
    await run(`TRUNCATE TABLE ${t.table('nudge')}`);

    const host = await hostWith(MANUAL_RIGHTS);
    await Promise.all([host[call](), t.host()[call]()]);
    expect(await t.count('nudge')).toBe(0);
    await enqueue(4);

    const ran: number[] = [];
    const handlers = [handler(Change, ({ payload }) => void ran.push(payload))];
    await t.host({ consumers: { default: {} }, handlers }).drain();
    expect(ran).toEqual([1, 2, 3, 4]);
  },
);

test('start() waits for no open enqueue, and a user who may only read can call it', async () => {
  await enqueue(1);
  await t.dataSource.transaction(async (tx) => {
    await t.host().queue(tx).enqueue(Change, 2, { orderingKey: 'k' });
    await t.host().start();
    await (await hostWith('SELECT')).start();
  });
});

test("a migration needs none of the application's connections", async () => {
  await enqueue(1);
  const dataSource = await t.connect({ poolSize: 1 });
  await dataSource.transaction(() => t.host({ dataSource }).migrate());
});

describe('after the restore of a dump that has no procedures', () => {
  async function dropProcedures(schema: string) {
    const routines = await run(`SELECT routine_name AS name FROM information_schema.routines
      WHERE routine_schema = DATABASE() AND routine_name LIKE '${schema}%'`);
    for (const { name } of routines) await run(`DROP PROCEDURE \`${name}\``);
  }

  test('start() says so, and migrate() puts them back', async () => {
    const whole = await catalogOf(t.dataSource, t.schema);
    await dropProcedures(t.schema);
    for (const host of [t.host(), await hostWith(MANUAL_RIGHTS)]) {
      const refusal = await host.start().catch((error) => error);
      expect(refusal).toBeInstanceOf(SchemaError);
      expect(refusal.message).toMatch(/--routines.*migrate\(\)/);
    }

    await Promise.all([t.host().migrate(), t.host().migrate()]);

    expect(await catalogOf(t.dataSource, t.schema)).toEqual(whole);
    await t.host().start();
    await callSql(t.dataSource, t.table('send'), { type: 'change', payload: '1', key: 'k' });
  }, 60_000);

  test('migrate() also upgrades one of version 2', async () => {
    const schema = uniqueName();
    await applySql(t.dataSource, schemaSql({ database: 'mysql', schema, to: 2 }));
    await dropProcedures(schema);
    await t.host({ schema }).migrate();
    expect(await catalogOf(t.dataSource, schema)).toEqual(await catalogOf(t.dataSource, t.schema));
  }, 60_000);
});
