import { ConfigurationError, defineMessage, handler } from 'typeorm-outbox';
import { useHarness } from '../support/harness';
import { testExceptOnBabelfish } from '../support/sql-server';

const harness = useHarness();
const Change = defineMessage<number>('change');
const query = (sql: string) => harness.dataSource.query(sql);

test.each(['start', 'migrate'] as const)(
  'after a reseed and %s(), a new message goes behind those that wait on its key',
  async (call) => {
    const host = harness.host();
    const enqueue = (n: number) => host.queue('autocommit').enqueue(Change, n, { orderingKey: 'k' });
    for (const n of [1, 2, 3]) await enqueue(n);
    for (const table of ['pending', 'nudge']) await query(`DBCC CHECKIDENT ('${harness.table(table)}', RESEED, 1)`);

    await host[call]();
    await enqueue(4);

    const ran: number[] = [];
    const handlers = [handler(Change, ({ payload }) => void ran.push(payload))];
    await harness.host({ consumers: { default: {} }, handlers }).drain();
    expect(ran).toEqual([1, 2, 3, 4]);
  },
);

testExceptOnBabelfish('it has no security policies')('a security policy on a table is refused', async () => {
  const [allows, policy] = [harness.table('allows'), harness.table('of_tenant')];
  await query(`CREATE FUNCTION ${allows}(@tenant nvarchar(255)) RETURNS TABLE WITH SCHEMABINDING
    AS RETURN SELECT 1 AS one WHERE @tenant = CAST(SESSION_CONTEXT(N'tenant') AS nvarchar(255))`);
  await query(`CREATE SECURITY POLICY ${policy} ADD FILTER PREDICATE ${allows}(tenant_id) ON ${harness.table('body')}`);
  harness.onCleanup(() => query(`DROP SECURITY POLICY ${policy}`));

  const starting = harness.host().start();
  await expect(starting).rejects.toThrow(ConfigurationError);
  await expect(starting).rejects.toThrow(`${harness.schema}.body`);
});
