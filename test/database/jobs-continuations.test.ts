import { ConfigurationError, defineJob, defineMessage, job, type JobContext } from 'typeorm-outbox';
import { z } from 'zod';
import { gate, useHarness } from '../support/harness';

const t = useHarness();
const jobs = () => t.host().jobs('autocommit');
const drain = (...handlers: object[]) => t.host({ handlers, consumers: { default: {} } }).drain();

const Last = defineJob('last', { retry: { maxAttempts: 3, baseDelay: 0 } });
const First = defineJob<{ n: number }>('first', { continueWith: Last, retry: { maxAttempts: 2, baseDelay: 0 } });
const Notify = defineJob('notify', { schema: z.object({ to: z.string() }), continueWith: Last });

test('a continuation inherits the correlation id and tenant, but neither the parameters nor the budget', async () => {
  const runs: unknown[] = [];
  await jobs().schedule(First, { n: 1 }, { tenantId: 'acme', correlationId: 'c' });

  await drain(
    job(First, (_, { attempt }) => attempt === 1 && Promise.reject(new Error('once'))),
    job(Last, (params, { attempt, maxAttempts, tenantId, correlationId }) => {
      runs.push({ params, attempt, maxAttempts, tenantId, correlationId });
      throw new Error('always');
    }),
  );

  const inEveryRun = { params: undefined, maxAttempts: 3, tenantId: 'acme', correlationId: 'c' };
  expect(runs).toEqual([1, 2, 3].map((attempt) => ({ ...inEveryRun, attempt })));
});

test.each([false, true])('it is written with the success, with transactional %s', async (transactional) => {
  const [started, finish] = [gate(), gate()];
  await t.worker([job(First, () => (started.open(), finish.opened), { transactional })]);
  const id = await jobs().schedule(First, { n: 1 });

  await started.opened;
  expect(await t.count('message', `type = 'last'`)).toBe(0);
  finish.open();
  await t.reaches(id, 'Succeeded');

  expect(await t.count('message', `type = 'last'`)).toBe(1);
});

test('a job that fails has no continuation', async () => {
  const id = await jobs().schedule(First, { n: 1 });
  await drain(job(First, () => Promise.reject(new Error('no luck'))));

  expect(await t.get(id)).toMatchObject({ state: 'Failed' });
  expect(await t.count('message')).toBe(1);
});

test("one given to schedule has its own parameters, replaces the definition's, and continues in turn", async () => {
  const runs: unknown[] = [];
  const record = (params: unknown, { jobType }: JobContext) => runs.push({ jobType, params });
  await jobs().schedule(First, { n: 1 }, { continueWith: { job: Notify, params: { to: 'a' } } });

  await drain(job(First, record), job(Notify, record), job(Last, record));

  expect(runs).toEqual([
    { jobType: 'first', params: { n: 1 } },
    { jobType: 'notify', params: { to: 'a' } },
    { jobType: 'last', params: undefined },
  ]);
});

test('a continuation that could not run is refused when the first job is scheduled', async () => {
  const schedule = (continueWith: unknown) => jobs().schedule(Last, undefined, { continueWith } as never);

  await expect(schedule({ job: Notify, params: { to: 1 } })).rejects.toThrow(/continue with 'notify'.*to/);
  await expect(schedule(defineMessage('m'))).rejects.toThrow('continueWith must be a job');
  await expect(schedule(defineJob('far', { stream: 'far' }))).rejects.toThrow(/far.* is not declared/);
  await expect(schedule(defineJob('own', { requireTenant: true }))).rejects.toThrow('requires a tenant');
  expect(await t.count('message')).toBe(0);
});

test.each([
  ['a cycle', First, 'makes a cycle: last → first → last'],
  ['a message', defineMessage('m'), 'must be what defineJob() returned'],
  ['an import that is not ready', undefined, 'circular import'],
  ['a job that needs parameters', defineJob('needy', { schema: z.string() }), 'needs parameters'],
])('%s is refused at definition', (_, continueWith, reason) => {
  const define = () => defineJob('last', { continueWith } as never);
  expect(define).toThrow(ConfigurationError);
  expect(define).toThrow(reason);
});
