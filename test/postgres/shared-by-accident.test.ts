// Each tenant has a DataSource with a schema of its own, and the messages of all lie in the default schema 'outbox'.
import { ConfigurationError, defineJob, job } from 'typeorm-outbox';
import { useHarness } from '../support/harness';
import { ownDatabase } from './fixtures/own-database';

const harness = useHarness();

async function tenantsOfOneDatabase() {
  const { url, dataSource } = await ownDatabase(harness);
  await harness.host({ dataSource, schema: undefined }).migrate();
  return async (separation: object, type: string, options = {}) =>
    harness.worker([job(defineJob(type), () => {})], {
      dataSource: await harness.connect({ url, ...separation }),
      schema: undefined,
      ...options,
    });
}

test.each([
  { schema: 'globex' },
  { schema: 'acme', entityPrefix: 'b_' },
  { extra: { options: '-c search_path=b' } },
  {},
])("a worker whose DataSource has %j refuses to run acme's messages", async (separation) => {
  const startWorker = await tenantsOfOneDatabase();
  const ofAcme = await startWorker({ schema: 'acme' }, 'close');

  const refusal = await startWorker(separation, 'close').catch((error: unknown) => error);

  expect(refusal).toBeInstanceOf(ConfigurationError);
  expect((refusal as Error).message).toMatch(
    /has the schema 'acme'\. Both would run the same messages.*'schema' option/,
  );
  expect(await ofAcme.admin.instances()).toHaveLength(1);
});

test('workers start side by side if they serve the same entities or other types, or share on purpose', async () => {
  const startWorker = await tenantsOfOneDatabase();
  const first = await startWorker({ schema: 'acme' }, 'close');
  await startWorker({ schema: 'acme' }, 'close');
  await startWorker({ schema: 'billing' }, 'invoice');
  await startWorker({ schema: 'globex' }, 'close', { schema: 'outbox' });
  expect(await first.admin.instances()).toHaveLength(4);
});
