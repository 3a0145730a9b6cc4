// The check of the schema's version, and an upgrade, as roles that do not own the tables meet them.
import { defineEvent, defineMessage, defineSignal, defineWorkflow, handler } from 'typeorm-outbox';
import { messagingMigration, SchemaError } from 'typeorm-outbox';
import { versionOf } from '../support/catalog';
import { uniqueName, useHarness } from '../support/harness';
import { installVersion, OLDER_VERSIONS } from '../support/release-hosts';
import { createRole, GRANTS } from './fixtures/roles';

const t = useHarness();
const Task = defineMessage<number>('task');
const asWorker = { consumers: { default: {} }, handlers: [handler(Task, () => {})] };

describe("a role with only the manual's grants for an enqueue", () => {
  test('passes the check of start() and of the first write', async () => {
    const { dataSource } = await createRole(t, t.schema, GRANTS.plainEnqueue);

    await t.host({ dataSource }).queue('autocommit').enqueue(Task, 1);
    await dataSource.transaction((tx) => t.host({ dataSource }).queue(tx).enqueue(Task, 2));
    await t.host({ dataSource }).start();

    expect(await t.count('pending')).toBe(2);
  });

  test('can make each kind of write that the manual names, as the first of its host', async () => {
    const { dataSource } = await createRole(t, t.schema, GRANTS.web);
    const queue = () => t.host({ dataSource }).queue('autocommit');
    const jobs = () => t.host({ dataSource }).jobs('autocommit');

    await queue().enqueue(Task, 1, { orderingKey: 'k' });
    await queue().publish(defineEvent<number>('placed'), 1);
    for (const options of [{ key: 'k', onConflict: 'replace' as const }, { idempotencyKey: 'k' }]) {
      for (const tenantId of [undefined, 'acme']) {
        const first = await queue().enqueue(Task, 1, { ...options, tenantId });
        expect(await queue().enqueue(Task, 2, { ...options, tenantId })).toBe(first);
      }
    }
    expect(await jobs().signal(await jobs().schedule(defineWorkflow('waits')), defineSignal('go'))).toBe(1);
  });

  test.each(OLDER_VERSIONS)('is refused version %i, and enqueues after the upgrade with no new grant', async (from) => {
    const schema = await installVersion(t.dataSource, from);
    const { dataSource } = await createRole(t, schema, GRANTS.plainEnqueue);
    const web = t.host({ schema, dataSource });
    await expect(web.queue('autocommit').enqueue(Task, 1)).rejects.toThrow(/at version 3.*migrate\(\)/);

    await t.host({ schema }).migrate();

    await web.queue('autocommit').enqueue(Task, 1);
    expect(await t.host({ schema }).admin.count({ state: 'New' })).toBe(1);
  });
});

describe.each(OLDER_VERSIONS)('on version %i, a role that may use the tables but not change them', (from) => {
  async function setUp() {
    const schema = await installVersion(t.dataSource, from);
    return { schema, ...(await createRole(t, schema, GRANTS.worker)) };
  }

  test('is refused by migrate(), which says who must migrate', async () => {
    const { schema, dataSource } = await setUp();

    const error = await t
      .host({ schema, dataSource })
      .migrate()
      .catch((thrown: unknown) => thrown);

    expect(error).toBeInstanceOf(SchemaError);
    expect((error as Error).message).toMatch(new RegExp(`has version ${from}.*Have its owner migrate it to version 3`));
    expect(await versionOf(t.dataSource, schema)).toBe(from);
  });

  test('is refused a migration that names version 3', async () => {
    const log = jest.spyOn(console, 'log').mockImplementation();
    t.onCleanup(() => log.mockRestore());
    const { schema, role, dataSource } = await setUp();
    await t.dataSource.query(`GRANT CREATE ON SCHEMA public TO ${role}`);
    const migrations = [messagingMigration({ to: 3, schema })];
    const { extra } = dataSource.options;
    const migrating = await t.connect({ extra, migrations, migrationsTableName: uniqueName() });

    await expect(migrating.runMigrations()).rejects.toThrow(/must be owner|permission denied for schema t_/);
    expect(await versionOf(t.dataSource, schema)).toBe(from);
  });

  test('works, and may call migrate(), once the owner has migrated and given the grants again', async () => {
    const { schema } = await setUp();
    await t.host({ schema }).migrate();
    const { dataSource } = await createRole(t, schema, GRANTS.worker);
    const worker = t.host({ schema, dataSource, ...asWorker });

    await worker.migrate();
    const id = await worker.queue('autocommit').enqueue(Task, 1, { orderingKey: 'k' });
    await worker.drain();

    expect(await worker.admin.get(id)).toMatchObject({ state: 'Succeeded' });
    expect(await worker.admin.delete(id)).toMatchObject({ changed: 1 });
    expect(worker.logs).toEqual([]);
  });
});
