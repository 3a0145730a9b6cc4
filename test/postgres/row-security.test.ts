// Row-level security needs a role that is not the tables' owner, so a transactional handler switches to one.
import type { EntityManager } from 'typeorm';
import { ConfigurationError, defineJob, defineMessage, defineWorkflow, handler, job, workflow } from 'typeorm-outbox';
import { z } from 'zod';
import { uniqueName, useHarness } from '../support/harness';

const harness = useHarness();
const consumers = { default: {} };
const [tenantRole, workerRole, loginRole, books] = ['tenant', 'worker', 'login', 'books'].map((name) =>
  uniqueName(name),
);
const transactional = { transactional: true };

beforeAll(async () => {
  await harness.dataSource.query(`
    CREATE ROLE ${tenantRole}; CREATE ROLE ${workerRole};
    CREATE ROLE ${loginRole} LOGIN NOINHERIT PASSWORD 'secret' IN ROLE ${tenantRole}, ${workerRole};
    GRANT USAGE ON SCHEMA ${harness.schema} TO ${workerRole};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${harness.schema} TO ${workerRole};
    GRANT USAGE ON ALL SEQUENCES IN SCHEMA ${harness.schema} TO ${workerRole};
    CREATE SCHEMA ${books};
    CREATE TABLE ${books}.entry (written_by text DEFAULT current_user, committed_by text);
    CREATE FUNCTION ${books}.at_commit() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN UPDATE ${books}.entry SET committed_by = current_user; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON ${books}.entry DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION ${books}.at_commit();
    GRANT USAGE ON SCHEMA ${books} TO ${tenantRole}; GRANT ALL ON ${books}.entry TO ${tenantRole}`);
});
afterEach(() => harness.dataSource.query(`DELETE FROM ${books}.entry`));

const entries = () => harness.dataSource.query(`SELECT * FROM ${books}.entry`);
const BY_TENANT = [{ written_by: tenantRole, committed_by: tenantRole }];

const SWITCHES = {
  'SET LOCAL ROLE': `SET LOCAL ROLE ${tenantRole}`,
  set_config: `SELECT set_config('role', '${tenantRole}', true)`,
};

describe.each(Object.entries(SWITCHES))('after %s', (_, statement) => {
  const book = async ({ manager }: { manager: EntityManager }) => {
    await manager.query(statement);
    await manager.query(`INSERT INTO ${books}.entry DEFAULT VALUES`);
    return 1;
  };
  const Booked = defineMessage('booked');
  const Book = defineJob('book', { result: z.number() });
  const Close = defineWorkflow('close');
  const handlers = [
    handler(Booked, async (_, context) => void (await book(context)), transactional),
    job(Book, (_, context) => book(context), transactional),
    workflow(Close, async (_, flow) => void (await flow.step('book', book, transactional))),
  ];

  test.each(['booked', 'book', 'close'])(`'%s' commits under the role that it took`, async (type) => {
    const host = harness.host({ consumers, handlers });
    const id = await (type === 'booked'
      ? host.queue('autocommit').enqueue(Booked, undefined)
      : host.jobs('autocommit').schedule(type === 'book' ? Book : Close));
    await host.drain();
    expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
    expect(await entries()).toEqual(BY_TENANT);
  });

  test(`a connection that has its rights from a role of its own gets that role back`, async () => {
    const url = Object.assign(new URL(process.env.DATABASE_URL!), { username: loginRole, password: 'secret' }).href;
    const dataSource = await harness.connect({ url, extra: { options: `-c role=${workerRole}` } });
    const host = harness.host({ dataSource, consumers, handlers });
    const id = await host.queue('autocommit').enqueue(Booked, undefined);
    await host.drain();
    expect(await harness.get(id)).toMatchObject({ state: 'Succeeded', attempts: 1 });
    expect(await entries()).toEqual(BY_TENANT);
  });
});

test.each(['body', 'subscription', 'new_subscriber'])('start() refuses a policy on our table %s', async (name) => {
  const table = harness.table(name);
  await harness.dataSource.query(`ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON ${table} USING (stream = current_user)`);
  harness.onCleanup(() =>
    harness.dataSource.query(`DROP POLICY own ON ${table}; ALTER TABLE ${table} DISABLE ROW LEVEL SECURITY`),
  );
  const refusal = await harness
    .host()
    .start()
    .catch((error: unknown) => error);
  expect(refusal).toBeInstanceOf(ConfigurationError);
  expect((refusal as Error).message).toMatch(new RegExp(`Row-level security .*\\.${name}.*Drop the policies`));
});
