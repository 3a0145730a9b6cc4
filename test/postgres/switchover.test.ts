import { createMessaging, defineJob, job } from 'typeorm-outbox';
import { startLocalPostgres } from '../launcher';
import { useHarness, until } from '../support/harness';
import { startProxy } from '../support/proxy';

const harness = useHarness();
const Ship = defineJob('ship');

test('an idle worker leaves an old primary that stays up and read-only', async () => {
  const primary = await startLocalPostgres();
  harness.onCleanup(primary.stop);
  const old = await harness.connect({ url: primary.url, poolSize: 1 });
  await createMessaging({ dataSource: old }).migrate();
  const standby = await startLocalPostgres({ standbyOf: primary.url });
  harness.onCleanup(standby.stop);
  const proxy = await startProxy(primary.url);
  harness.onCleanup(() => proxy.close());
  const dataSource = await harness.connect({ url: proxy.url });
  const worker = await harness.worker([job(Ship, () => {})], { dataSource, schema: 'outbox', lease: '3s' });
  await until(() => worker.status()!.consumers[0]!.lastClaimAt);

  await standby.promote();
  proxy.redirect(standby.url);
  await old.query('ALTER SYSTEM SET default_transaction_read_only = on');
  await old.query('SELECT pg_reload_conf()');

  const promoted = createMessaging({ dataSource: await harness.connect({ url: standby.url }) });
  const id = await promoted.jobs('autocommit').schedule(Ship);
  expect(await promoted.admin.waitFor(id)).toBe('Succeeded');
}, 120_000);
