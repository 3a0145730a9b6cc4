import { randomUUID } from 'node:crypto';
import { defineJob, job, JobFailedError, ValidationError, WaitTimeoutError, type JobContext } from 'typeorm-outbox';
import { z } from 'zod';
import { gate, until } from '../support/harness';
import { intercept } from '../support/worker-seam';
import { useLedger } from '../support/ledger';
import { Double, double, useWorkflows } from './fixtures/workflow-kit';

const t = useWorkflows();
const ledger = useLedger(t);
const Plain = defineJob('plain');
const Any = defineJob('any', { result: z.any(), retry: { maxAttempts: 3 } });

afterEach(() => jest.restoreAllMocks());

describe('a result', () => {
  test.each([false, true])('reaches another host through its schema (transactional: %s)', async (transactional) => {
    const Export = defineJob('export', { result: z.object({ at: z.coerce.date(), rows: z.number().default(0) }) });
    const id = await t.jobs().schedule(Export);
    const result = t.host().resultOf(Export, id);

    await t.worker([job(Export, () => ({ at: new Date(0) }), { transactional })]);

    expect(await result).toEqual({ at: new Date(0), rows: 0 });
    expect((await t.get(id))!.result).toEqual({ at: '1970-01-01T00:00:00.000Z' });
  });

  test.each([[undefined], [null], [false], [-0], [''], ['\0 \ud800 😀 \' " \\']])('may be %j', async (value) => {
    const worker = await t.worker([job(Any, () => value)]);
    expect(await worker.resultOf(Any, await t.jobs().schedule(Any))).toBe(value);
  });

  test('is stored only if the definition declares one', async () => {
    const worker = await t.worker([job(Plain, () => 1n)]);
    const id = await t.jobs().schedule(Plain);

    expect(await worker.resultOf(Plain, id)).toBeUndefined();
    expect(await t.rowsBeside()).toEqual({});
    await expect(worker.resultOf(defineJob('plain', { result: z.any() }), id)).rejects.toThrow('declares no result');
  });

  test.each([
    ['fails its schema', 7, /^Bad result of 'text': .*expected string/],
    ['is too long', 'x'.repeat(2000), /^Bad result of 'text': result is over maxPayloadBytes \(1000 bytes\)/],
    ['is no JSON', { n: 1n }, /^Bad result of 'text': result.n is a BigInt/],
  ])('that %s fails the job at once, and takes its writes with it', async (_, value, message) => {
    const Text = defineJob('text', { result: z.string(), retry: { maxAttempts: 5 } });
    const run = async (_: undefined, { manager }: JobContext) => (await ledger.add(manager, 1), value as string);
    await t.worker([job(Text, run, { transactional: true })], { maxPayloadBytes: 1000 });

    const failed = await t.reaches(await t.jobs().schedule(Text), 'Failed');

    expect(failed).toMatchObject({ attempts: 1, error: { message: expect.stringMatching(message) } });
    expect([await ledger.balance(), await t.rowsBeside()]).toEqual([0, {}]);
  });

  test('that cannot be written keeps the job from succeeding', async () => {
    const alter = (change: string) => t.dataSource.query(`ALTER TABLE ${t.table('job_result')} ${change}`);
    await alter('ADD CONSTRAINT refuse CHECK (result IS NULL)');
    const worker = await t.worker([double]);
    const id = await t.jobs().schedule(Double, 2);

    await until(() => worker.events.some(({ type }) => type === 'error'));
    const meanwhile = await t.get(id);
    await alter('DROP CONSTRAINT refuse');

    expect([meanwhile!.state, await worker.resultOf(Double, id)]).toEqual(['InProgress', 4]);
  });

  test('and the progress of a late worker change nothing', async () => {
    const [began, goOn] = [gate(), gate()];
    const late = job(Any, async (_, { progress }) => {
      await (began.open(), goOn.opened);
      await progress({ text: 'late' });
      return 'late';
    });
    const first = await t.worker([late], {
      instanceId: 'pod',
      lease: '1h',
      consumers: { default: { maxConcurrentHandlers: 1 } },
    });
    const id = await t.jobs().schedule(Any);
    await began.opened;
    await t.worker([job(Any, () => 'second')], { instanceId: 'pod' });
    await t.reaches(id, 'Succeeded');

    goOn.open();
    await until(() => first.events.some(({ type }) => type === 'lost'));

    expect([await first.resultOf(Any, id), await t.rowsBeside()]).toEqual(['second', { job_result: 1 }]);
  });
});

describe('resultOf', () => {
  test('rejects with the state and error of a job that has failed or was cancelled', async () => {
    const [cancelled, failed] = await t.jobs().scheduleMany(Any, [{ delay: '1h' }, {}]);
    const errors = [cancelled!, failed!].map((id) =>
      t
        .host()
        .resultOf(Any, id)
        .catch((error) => error),
    );
    await t.jobs().cancel(cancelled!);
    await t.worker([job(Any, () => Promise.reject(new RangeError('no')))]);

    expect(await Promise.all(errors)).toEqual([expect.any(JobFailedError), expect.any(JobFailedError)]);
    expect((await errors[1]).message).toMatch(/ failed: no$/);
    expect(await errors[0]).toMatchObject({ state: 'Cancelled', jobId: cancelled, error: undefined });
    expect(await errors[1]).toMatchObject({ state: 'Failed', error: { name: 'RangeError', message: 'no' } });
  });

  test('ends at its timeout or its signal, and leaves the job', async () => {
    const [id, host, stop] = [await t.jobs().schedule(Any), t.host(), new AbortController()];

    await expect(host.resultOf(Any, id, { timeout: ' 20 ms ' })).rejects.toThrow(WaitTimeoutError);
    const waiting = host.resultOf(Any, id, { timeout: '1h', signal: stop.signal });
    stop.abort(new Error('the client has gone'));

    await expect(waiting).rejects.toThrow('the client has gone');
    expect(await t.get(id)).toMatchObject({ state: 'New' });
  });

  test('refuses an unknown id, the id of another type and a bad option at once', async () => {
    const [id, host, timeout] = [await t.jobs().schedule(Plain), t.host(), '1h'];

    await expect(host.resultOf(Any, randomUUID(), { timeout })).rejects.toThrow('There is no job with the id');
    await expect(host.resultOf(Any, 'no id', { timeout })).rejects.toThrow('There is no job with the id');
    await expect(host.resultOf(Any, id, { timeout })).rejects.toThrow(/is that of a .plain., not of a 'any'/);
    await expect(host.resultOf(Plain, id, { timeout: 'soon' })).rejects.toThrow(ValidationError);
  });
});

describe('progress', () => {
  test("shows while the job's transaction is open, and its fields merge", async () => {
    const goOn = gate();
    const run = async (_: undefined, { manager, progress }: JobContext) => {
      await ledger.add(manager, 1);
      await progress({ total: 100, text: 'x'.repeat(5000) });
      await progress({ done: 40 });
      await goOn.opened;
    };
    await t.worker([job(Plain, run, { transactional: true })]);
    const id = await t.jobs().schedule(Plain);

    await until(async () => (await t.get(id))!.progress?.done);

    expect(await t.get(id)).toMatchObject({
      state: 'InProgress',
      progress: { done: 40, total: 100, text: `${'x'.repeat(999)}…` },
    });
    goOn.open();
  });

  test.each(['Succeeded', 'Failed'] as const)(
    'of each row is coalesced, and a job that has %s keeps the last',
    async (state) => {
      let writes = 0;
      intercept('runWrite', (proceed) => (writes++, proceed()));
      await t.worker([
        job(Plain, async (_, { progress }) => {
          for (let done = 1; done <= 5000; done++) await progress({ done });
          if (state === 'Failed') throw new Error('no');
        }),
      ]);
      const began = Date.now();

      const ended = await t.reaches(await t.jobs().schedule(Plain), state);

      expect(ended.progress).toEqual({ done: 5000 });
      expect(writes).toBeGreaterThan(0);
      expect(writes).toBeLessThanOrEqual(2 + (Date.now() - began) / 250);
    },
  );

  test('does not revive a job that was deleted while a lost worker ran it', async () => {
    const [began, goOn] = [gate(), gate()];
    const run = job(Any, (_, { progress }) => (began.open(), goOn.opened).then(() => progress({ done: 1 })));
    const first = await t.worker([run], {
      instanceId: 'pod',
      lease: '1h',
      consumers: { default: { maxConcurrentHandlers: 1 } },
    });
    const id = await t.jobs().schedule(Any);
    await began.opened;
    await t.worker([double], { instanceId: 'pod' });
    await until(async () => (await t.admin().delete(id)).changed);

    goOn.open();
    await until(() => first.events.some(({ type }) => type === 'lost'));

    expect([await t.get(id), await t.rowsBeside()]).toEqual([undefined, {}]);
  });

  test.each([{ done: -1 }, { total: NaN }, { percent: 5 }, 40])('of %j is refused', async (given) => {
    await t.worker([job(Plain, (_, { progress }) => progress(given as never))]);
    const { error } = await t.reaches(await t.jobs().schedule(Plain), 'Failed');
    expect(error).toMatchObject({ name: 'ValidationError', message: expect.stringContaining('Bad progress') });
  });
});

describe('scheduleMany', () => {
  test('gives the ids in order, with the options of each item, in the transaction of its caller', async () => {
    const [host, items] = [
      t.host(),
      [
        { params: 1, entityId: 'a' },
        { params: 2, delay: '1h' },
      ],
    ];
    const rolledBack = t.dataSource.transaction(async (tx) => {
      await host.jobs(tx).scheduleMany(Double, items);
      throw new Error('rolled back');
    });
    await expect(rolledBack).rejects.toThrow('rolled back');
    const ids = await t.dataSource.transaction((tx) => host.jobs(tx).scheduleMany(Double, items));

    await (await t.worker([double])).drain();

    expect(await Promise.all(ids.map(t.get))).toMatchObject([
      { result: 2, entityId: 'a' },
      { state: 'New', payload: 2 },
    ]);
    expect([await t.count('body'), await t.jobs().scheduleMany(Double, [])]).toEqual([2, []]);
  });

  test.each([
    [[{ params: 1 }, { params: 'two' }, { params: 'three' }], "Cannot schedule item 1 of 'double'"],
    [[{ params: 1 }, 2], "Cannot schedule item 1 of 'double': each item must be"],
    [{ params: 1 }, 'scheduleMany takes an array'],
  ])('writes nothing of %j', async (items, message) => {
    await expect(t.jobs().scheduleMany(Double, items as never)).rejects.toThrow(message);
    expect(await t.count('body')).toBe(0);
  });
});
