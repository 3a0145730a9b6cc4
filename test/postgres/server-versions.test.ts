import { execFileSync } from 'node:child_process';
import { ConfigurationError, defineJob, defineMessage, handler, job, messagingMigration } from 'typeorm-outbox';
import { ensureProgram, startLocalPostgres, type Program } from '../launcher';
import { useHarness } from '../support/harness';
import { postgresTables, TABLES_FILE } from '../tooling/fixtures/schema/postgres';
import { readFiles } from '../tooling/fixtures/schema/routines';

const harness = useHarness();

const postgres = (major: number): Program => ({
  name: 'postgres',
  conda: `postgresql=${major}`,
  folders: [`/usr/lib/postgresql/${major}/bin`],
  accept: (file) => execFileSync(file, ['--version'], { encoding: 'utf8' }).includes(`) ${major}.`),
});

async function serverOf(major: number) {
  const server = await startLocalPostgres({ program: postgres(major) });
  harness.onCleanup(server.stop);
  return server.url;
}

beforeAll(async () => {
  for (const major of [12, 13]) await ensureProgram(postgres(major));
}, 600_000);

test('PostgreSQL 12 is refused by each way in, with the lowest version named', async () => {
  const log = jest.spyOn(console, 'log').mockImplementation();
  harness.onCleanup(() => log.mockRestore());
  const dataSource = await harness.connect({ url: await serverOf(12), migrations: [messagingMigration({ to: 3 })] });
  const host = harness.host({ dataSource });
  const refusal = new ConfigurationError('typeorm-outbox needs PostgreSQL 13 or later, and this server is version 12.');
  await expect(host.migrate()).rejects.toEqual(refusal);
  await expect(host.start()).rejects.toEqual(refusal);
  await expect(dataSource.runMigrations()).rejects.toEqual(refusal);
});

test('PostgreSQL 13 upgrades to the schema of the dump, and runs messages, keys and schedules', async () => {
  const { schema } = harness;
  const dataSource = await harness.connect({
    url: await serverOf(13),
    migrations: [messagingMigration({ to: 1, schema })],
  });
  await dataSource.runMigrations();
  const types = Array.from({ length: 10 }, (_, n) => defineMessage<number>(`task.${n}`));
  const Report = defineJob('report');
  const runs: unknown[] = [];
  const handlers = [
    ...types.map((type) => handler(type, ({ payload }) => void runs.push(payload), { transactional: true })),
    job(Report, () => Promise.reject(new Error('no report'))),
  ];
  const host = harness.host({ dataSource, handlers, consumers: { default: {} } });
  await host.migrate();
  expect(await postgresTables(dataSource, schema)).toEqual(readFiles(TABLES_FILE)[TABLES_FILE]);

  for (const [n, type] of types.entries()) await host.queue('autocommit').enqueue(type, n, { orderingKey: 'k' });
  const failing = await host.jobs('autocommit').schedule(Report, undefined, { key: 'once' });
  await host.jobs('autocommit').upsertRecurring(Report, { cron: '0 0 1 1 *' });
  await host.drain();
  expect(runs).toEqual([...types.keys()]);
  expect(await host.admin.get(failing)).toMatchObject({ state: 'Failed' });
  expect(await host.admin.schedules.list()).toHaveLength(1);
  expect(await host.admin.overview()).toBeDefined();
});
