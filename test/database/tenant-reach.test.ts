// A name that an application chooses means something within one tenant, and a call by id ignores the tenant's scope.
import { defineJob, defineMessage, defineSignal, defineWorkflow, handler, job, withTenant } from 'typeorm-outbox';
import { ValidationError, workflow, type JobScheduler, type MessageQueue } from 'typeorm-outbox';
import { createRecorder } from 'typeorm-outbox/testing';
import { useHarness } from '../support/harness';
import { callSql } from '../support/sql-interface';

const harness = useHarness();
const consumers = { default: {} };
const Approval = defineWorkflow('approval');
const Approved = defineSignal<string>('approved');
const Reminder = defineMessage('reminder');
const Close = defineJob('close');
const ofEntity = { workflow: Approval, entityId: 7 };
const TENANTS = ['acme', 'globex', undefined];

interface Writers {
  queue(scope: 'autocommit'): MessageQueue;
  jobs(scope: 'autocommit'): JobScheduler;
}

async function scheduleApprovals(on: Writers, tenants = TENANTS) {
  const items = tenants.map((tenantId) => ({ params: undefined, entityId: 7, tenantId }));
  return on.jobs('autocommit').scheduleMany(Approval, items);
}

/** Runs the approvals, and resolves with who received which payload. */
async function received() {
  const got: string[] = [];
  const approve = workflow(Approval, async (_, flow) => {
    const payload = await flow.waitFor('approval', Approved);
    await flow.step('record', ({ tenantId }) => void got.push(`${tenantId ?? 'none'}: ${payload}`));
  });
  await harness.host({ consumers, handlers: [approve] }).drain();
  return got.sort();
}

test("a signal in a tenant's scope gives its payload to no other tenant", async () => {
  const host = harness.host();
  await scheduleApprovals(host);
  await withTenant('acme', () => host.jobs('autocommit').signal(ofEntity, Approved, 'secret'));
  expect(await received()).toEqual(['acme: secret', 'none: secret']);
});

test("a handler's context signals and cancels within the tenant of its message", async () => {
  const host = harness.host();
  await scheduleApprovals(host, ['acme', 'globex']);
  await host.queue('autocommit').enqueue(Reminder, undefined, { tenantId: 'globex' });
  let answers: unknown;
  const remind = handler(Reminder, async (_, { jobs, queue }) => {
    answers = {
      signal: await jobs.signal(ofEntity, Approved, 'yes'),
      cancelAll: await queue.cancelAll({ entityId: 7 }),
    };
  });
  await harness.host({ consumers, handlers: [remind] }).drain();
  expect(answers).toEqual({ signal: 1, cancelAll: { cancelled: 1, requested: 0 } });
  expect(await harness.count('message', `state = 'Cancelled' AND tenant_id = 'globex'`)).toBe(1);
});

describe.each<[string, () => Writers]>([
  ['a host', () => harness.host()],
  ['a recorder', () => createRecorder()],
])('on %s', (_, open) => {
  test('a signal reaches the tenant of its scope and no tenant, or else the one that it names', async () => {
    const on = open();
    const [, ofGlobex] = await scheduleApprovals(on);
    const signal = (target: Parameters<JobScheduler['signal']>[0]) =>
      withTenant('acme', () => on.jobs('autocommit').signal(target, Approved, 'yes'));
    expect({
      ofScope: await signal(ofEntity),
      named: await signal({ ...ofEntity, tenantId: 'globex' }),
      none: await signal({ ...ofEntity, tenantId: null }),
      unknown: await signal({ ...ofEntity, tenantId: 'initech' }),
      byId: await signal(ofGlobex!),
    }).toEqual({ ofScope: 2, named: 1, none: 1, unknown: 0, byId: 1 });
  });

  test.each([[['acme', 'globex']], [['acme', undefined]]])(
    'a signal with no tenant is refused if it matches %j',
    async (tenants) => {
      const on = open();
      await scheduleApprovals(on, tenants);
      const refusal = await on
        .jobs('autocommit')
        .signal(ofEntity, Approved, 'yes')
        .catch((error: unknown) => error);
      expect(refusal).toBeInstanceOf(ValidationError);
      expect((refusal as Error).message).toMatch(/several tenants.*Add tenantId/);
      expect(await harness.count('workflow_signal')).toBe(0);
    },
  );

  test('a signal with no tenant reaches the workflows of one tenant', async () => {
    const on = open();
    await scheduleApprovals(on, ['acme', 'acme']);
    expect(await on.jobs('autocommit').signal(ofEntity, Approved, 'yes')).toBe(2);
  });

  test('cancelAll reaches the tenant of its scope and no tenant, or else the one that it names', async () => {
    const on = open();
    const ids = await scheduleApprovals(on, [...TENANTS, 'initech', 'hooli']);
    const queue = on.queue('autocommit');
    const cancel = (filter: object) => queue.cancelAll({ entityId: 7, ...filter }).then(({ cancelled }) => cancelled);
    expect({
      named: await withTenant('acme', () => cancel({ tenantId: 'initech' })),
      ofScope: await withTenant('acme', () => cancel({})),
      byId: await withTenant('acme', () => queue.cancel(ids[1]!)),
      withNoScope: await cancel({}),
    }).toEqual({ named: 1, ofScope: 2, byId: 'cancelled', withNoScope: 1 });
  });

  test.each(['globex', undefined])("acme's schedule is not overwritten for the tenant %s", async (tenantId) => {
    const jobs = open().jobs('autocommit');
    const schedule = { id: 'nightly', cron: '0 2 * * *' };
    await withTenant('acme', () => jobs.upsertRecurring(Close, schedule));
    await expect(jobs.upsertRecurring(Close, { ...schedule, cron: '0 3 * * *', tenantId })).rejects.toThrow(
      /'nightly'.*another tenant.*put the tenant in the id/,
    );
    expect(await jobs.listRecurring()).toMatchObject([{ ...schedule, tenantId: 'acme' }]);
    await jobs.upsertRecurring(Close, { ...schedule, cron: '0 4 * * *', tenantId: 'acme' });
    expect(await jobs.listRecurring()).toMatchObject([{ cron: '0 4 * * *' }]);
  });
});

test("admin ignores the tenant's scope", async () => {
  const host = harness.host();
  await scheduleApprovals(host);
  expect(await withTenant('acme', () => host.admin.cancel({ entityId: 7 }))).toMatchObject({ changed: 3 });
});

test('what SQL sends with no tenant ends Failed at once if its definition requires one', async () => {
  const Strict = defineMessage('strict', { requireTenant: true });
  const StrictJob = defineJob('strict.job', { requireTenant: true, retry: { maxAttempts: 3 } });
  const ran = jest.fn();
  const send = (type: string, tenant_id: string | null) =>
    callSql(harness.dataSource, harness.table('send'), { type, payload: 'null', tenant_id });
  const refused = [await send('strict', null), await send('strict.job', null)];
  await send('strict', 'acme');
  await harness.host({ consumers, handlers: [handler(Strict, ran), job(StrictJob, ran)] }).drain();
  for (const id of refused) {
    const error = { name: 'InvalidMessageError', message: expect.stringMatching(/requires a tenant/) };
    expect(await harness.get(id)).toMatchObject({ state: 'Failed', attempts: 1, error });
  }
  expect(ran).toHaveBeenCalledTimes(1);
});
