import { defineMessage, defineSignal, defineWorkflow, schemaSql, withTenant } from 'typeorm-outbox';
import { uniqueName, useHarness } from '../support/harness';

const harness = useHarness();
const Report = defineMessage('report');
const Approval = defineWorkflow('approval');

test('a role with the narrowest grants of version 2 needs no new ones, even where PUBLIC may execute nothing', async () => {
  const [schema, web] = [uniqueName(), uniqueName('web')];
  await harness.dataSource.query(`CREATE ROLE ${web} LOGIN PASSWORD 'secret';
    ${schemaSql({ database: 'postgres', schema, to: 2 })};
    REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA ${schema} FROM PUBLIC;
    GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA ${schema} TO ${web};
    GRANT USAGE ON SCHEMA ${schema} TO ${web};
    GRANT INSERT ON ${schema}.body, ${schema}.workflow_signal TO ${web};
    GRANT SELECT, INSERT, UPDATE ON ${schema}.pending, ${schema}.idempotency_key TO ${web};
    GRANT SELECT (id, metadata, extras, type, entity_id), UPDATE ON ${schema}.body TO ${web};
    GRANT SELECT (id) ON ${schema}.outcome TO ${web}`);
  const send = async (option: string) => {
    const sql = `SELECT ${schema}.send('report', 'null'::text, tenant_id => 'acme', ${option} => 'k') AS id`;
    return (await harness.dataSource.query(sql))[0].id;
  };
  const stored = [await send('key'), await send('idempotency_key')];

  // One transaction, so that no other test sees the changed default.
  await harness.dataSource.query(`ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
    ${schemaSql({ database: 'postgres', schema, from: 2 })};
    ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO PUBLIC`);

  const url = Object.assign(new URL(process.env.DATABASE_URL!), { username: web, password: 'secret' }).href;
  const host = harness.host({ dataSource: await harness.connect({ url }), schema });
  const [queue, jobs] = [host.queue('autocommit'), host.jobs('autocommit')];
  const enqueueBoth = async () => [
    await queue.enqueue(Report, undefined, { key: 'k', onConflict: 'replace' }),
    await queue.enqueue(Report, undefined, { idempotencyKey: 'k' }),
  ];
  const withNoTenant = await enqueueBoth();
  expect(new Set([...stored, ...withNoTenant]).size).toBe(4);
  await withTenant('acme', async () => {
    expect(await enqueueBoth()).toEqual(stored);
    await jobs.schedule(Approval, undefined, { entityId: 7 });
    expect(await jobs.signal({ workflow: Approval, entityId: 7 }, defineSignal('approved'))).toBe(1);
  });
});
