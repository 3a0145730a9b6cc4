// What start() makes of answers that only a real SQL Server gives.
import { DataSource } from 'typeorm';
import { ConfigurationError, createMessaging } from 'typeorm-outbox';
import { stubbedOptions, type Row } from '../tsql/driver-stub';

async function start(answer: (sql: string) => Row[] | undefined): Promise<void> {
  const usual = (sql: string): Row[] => (/ AS value/.test(sql) ? [{ value: 3 }] : []);
  const dataSource = await new DataSource(
    stubbedOptions(({ sql }) => [sql.includes('SELECT SCHEMA_NAME()') ? [{}] : (answer(sql) ?? usual(sql))]),
  ).initialize();
  const messaging = createMessaging({ dataSource });
  try {
    await messaging.start();
  } finally {
    await messaging.stop();
    await dataSource.destroy();
  }
}

const policyOn = (name: string) => (sql: string) => (sql.includes('sys.security_predicates') ? [{ name }] : undefined);

test('a security policy on a table of the library is refused', async () => {
  await expect(start(policyOn('body'))).rejects.toThrow(ConfigurationError);
  await expect(start(policyOn('body'))).rejects.toThrow('outbox.body');
});

test("a policy on the application's table in the same schema is no concern", async () => {
  await expect(start(policyOn('invoice'))).resolves.toBeUndefined();
});

test('a login that may not raise an identity is told who can', async () => {
  const starting = start((sql) => {
    if (sql.includes('DBCC')) throw Object.assign(new Error('No permission.'), { number: 2557 });
    return sql.includes('IDENT_CURRENT') ? [{ name: 'pending' }] : undefined;
  });
  await expect(starting).rejects.toThrow(/outbox\.pending is behind.*owner run migrate\(\)/);
});
