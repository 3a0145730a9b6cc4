import { createMessaging, defineMessage } from 'typeorm-outbox';
import { startLocalPostgres } from '../launcher';
import { useHarness } from '../support/harness';
import { beginStrict } from '../support/sql-interface';

const harness = useHarness();
const Report = defineMessage('report');

test("a trigger's send commits in two phases once a setting leaves out its notification", async () => {
  const server = await startLocalPostgres({ settings: { max_prepared_transactions: 1 } });
  harness.onCleanup(server.stop);
  const dataSource = await harness.connect({ url: server.url });
  const messaging = createMessaging({ dataSource });
  await messaging.migrate();
  await dataSource.query(`CREATE TABLE orders (id int);
    CREATE FUNCTION on_order() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN PERFORM outbox.send('report', 'null'::text); RETURN NEW; END $$;
    CREATE TRIGGER on_order AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION on_order()`);

  await dataSource.query(
    `BEGIN; SET LOCAL typeorm_outbox.notify = off; INSERT INTO orders VALUES (1); PREPARE TRANSACTION 'order 1'`,
  );
  await dataSource.query(`COMMIT PREPARED 'order 1'`);

  expect(await messaging.admin.count({ type: 'report' })).toBe(1);
}, 120_000);

test.each(['key', 'idempotencyKey'])('SERIALIZABLE callers with different values of %s all commit', async (option) => {
  const host = harness.host();
  const runners = [await beginStrict(harness.dataSource), await beginStrict(harness.dataSource)];
  harness.onCleanup(() => Promise.all(runners.map((runner) => runner.release())));
  for (const tenantId of ['acme', undefined])
    for (const [n, runner] of runners.entries())
      await host.queue(runner).enqueue(Report, undefined, { tenantId, [option]: `key ${n}` });

  await Promise.all(runners.map((runner) => runner.commitTransaction()));

  expect(await harness.count('pending')).toBe(4);
});
