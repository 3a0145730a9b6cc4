import { PassThrough } from 'node:stream';
import pino from 'pino';
import { bindOptions, defineMessage, handler, type HandlerContext } from 'typeorm-outbox';
import winston from 'winston';
import { aborted, gate, until, useHarness } from '../support/harness';

const harness = useHarness();
const Task = defineMessage('task');
const enqueue = (payload: unknown = 1, options = {}) =>
  harness
    .host({ streams: ['mail'] })
    .queue('autocommit')
    .enqueue(Task, payload, options);
const enqueueMany = (count: number) =>
  harness
    .host()
    .queue('autocommit')
    .enqueueMany(Task, Array(count).fill({ payload: 1 }));
const inState = (state: string, more = '1 = 1') => harness.count('message', `state = '${state}' AND ${more}`);
const succeed = handler(Task, () => undefined);
const oneSlot = { consumers: { default: { maxConcurrentHandlers: 1 } } };

describe('consumers', () => {
  test('workers share a stream, and each message runs once', async () => {
    const ids = await enqueueMany(200);
    const runs: string[] = [];
    const busy = new Set<number>();
    for (const prefetch of [0, 1, 30]) {
      const run = handler(Task, ({ id }) => (runs.push(id), until(() => busy.add(prefetch).size === 3)));
      await harness.worker([run], { consumers: { default: { prefetch } } });
    }
    await until(async () => (await inState('Succeeded')) === 200);
    expect(runs.sort()).toEqual(ids);
  });

  test('a healthy handler keeps its claim for three leases', async () => {
    const finish = gate();
    const worker = await harness.worker([handler(Task, () => finish.opened)], { lease: '6s' });
    const id = await enqueue();
    await harness.reaches(id, 'InProgress');
    await harness.worker([succeed]);
    const since = Date.now();
    await until(() => +worker.status()!.leasesRenewedAt! > since + 18_000);
    finish.open();
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  });

  test.each([
    [2, 'Succeeded', 2],
    [1, 'Failed', 1],
  ] as const)('a live claim ends at stuckAfter: with %i attempts, as %s', async (maxAttempts, state, attempts) => {
    const stuck = handler(Task, () => new Promise(() => undefined));
    const owner = await harness.worker([stuck], { ...oneSlot, stuckAfter: 100, retry: { maxAttempts, baseDelay: 0 } });
    const id = await enqueue();
    await until(() => owner.events.length > 0);
    await harness.worker([succeed]);
    expect(await harness.reaches(id, state)).toMatchObject({ attempts, errors: [{ name: 'TimeoutError' }] });
  });

  test('two live workers with one instanceId are warned', async () => {
    const options = { instanceId: 'twin', lease: '1s' };
    const twins = [await harness.worker([succeed], options), await harness.worker([succeed], options)];
    for (const { logs } of twins) {
      const warning = await until(() => logs.find((line) => line.includes('instanceId')));
      expect(warning).toContain("has the instanceId 'twin'");
    }
  });

  test('start() warns of a handler whose stream has no consumer', async () => {
    const mail = handler(defineMessage('mail.send', { stream: 'mail' }), () => undefined);
    const { logs } = await harness.worker([succeed, mail], { streams: ['mail'] });
    expect(logs).toEqual([expect.stringMatching(/'mail.send'.*'mail' has no consumer/)]);
  });

  test('start() does not warn a host that is told to consume nothing, but one that is not told', async () => {
    const web = await harness.worker([succeed], bindOptions({ env: { MESSAGING_CONSUMERS: 'none' } }));
    const forgetful = await harness.worker([succeed], { consumers: undefined });
    expect(web.logs).toEqual([]);
    expect(forgetful.logs).toEqual([expect.stringContaining('has no consumer here')]);
  });
});

describe('stop()', () => {
  test('claims no more, gives back the prefetched, and saves the results of running handlers', async () => {
    await enqueueMany(20);
    const finish = gate();
    const run = jest.fn(() => finish.opened);
    const options = { consumers: { default: { prefetch: 3 } }, shutdownTimeout: '1m' };
    const worker = await harness.worker([handler(Task, run)], options);
    await until(async () => run.mock.calls.length === 5 && (await inState('InProgress')) > 5);
    expect(await inState('InProgress')).toBeLessThanOrEqual(8);
    const stopped = worker.stop();
    await until(async () => (await inState('InProgress')) === 5);
    finish.open();
    await stopped;
    expect(await inState('Succeeded')).toBe(5);
    expect(await inState('New', 'attempts = 0')).toBe(15);
  });

  test('aborts handlers after shutdownTimeout and releases them uncharged, and start() resumes', async () => {
    const running = gate<HandlerContext>();
    const run = jest.fn().mockImplementationOnce((_, context) => (running.open(context), aborted(context.signal)));
    const worker = await harness.worker([handler(Task, run, { transactional: true })]);
    const id = await enqueue();
    const { signal } = await running.opened;
    await Promise.all([worker.stop(), worker.stop()]);
    expect(signal.reason.name).toBe('AbortError');
    expect(await harness.get(id)).toMatchObject({ state: 'New', attempts: 0, errors: [] });
    await worker.start();
    expect(await harness.reaches(id, 'Succeeded')).toMatchObject({ attempts: 1 });
  });
});

describe('retention', () => {
  test('purges finished messages from several workers, and keeps the unfinished and a stream set to 0', async () => {
    await enqueueMany(50);
    const [kept, waiting] = [await enqueue(1, { stream: 'mail' }), await enqueue(1, { delay: '1h' })];
    const retention = { keepFor: 1, sweepInterval: 20, batchSize: 7, streams: { mail: 0 } };
    const options = { retention, streams: ['mail'], consumers: { default: {}, mail: {} } };
    await Promise.all([harness.worker([succeed], options), harness.worker([succeed], options)]);
    await harness.reaches(kept, 'Succeeded');
    await enqueue();
    await until(async () => (await harness.count('body')) === 2);
    expect((await harness.get(kept))!.state).toBe('Succeeded');
    expect((await harness.get(waiting))!.state).toBe('New');
  });

  test('counts from the finish, however old the message is', async () => {
    const [old, marker] = [await enqueue(1, { availableAt: new Date(0) }), await enqueue()];
    const backdate = (table: string, column: string, id: string) =>
      harness.dataSource.query(`UPDATE ${harness.table(table)} SET ${column} = '2001-01-01' WHERE id = '${id}'`);
    await backdate('body', 'created_at', old);
    await harness.worker([handler(Task, () => Promise.reject(new Error()))], { retention: { sweepInterval: 20 } });
    await until(async () => (await inState('Failed')) === 2);
    await backdate('outcome', 'finished_at', marker);
    await until(async () => !(await harness.get(marker)));
    expect(await harness.get(old)).toMatchObject({ state: 'Failed' });
  });
});

describe('what a worker tells', () => {
  const failing = handler(Task, ({ payload }) => Promise.reject(new RangeError(`Bad card ${payload}`)));

  test('events$ follows each attempt, and the view shows the result', async () => {
    const flaky = handler(Task, (_, { attempt }) => attempt > 1 || Promise.reject(new Error('once')));
    // With a second slot, the next claim can be answered before the failure's write is.
    const { events } = await harness.worker([flaky], oneSlot);
    const id = await enqueue(1, { entityId: 7 });
    await until(() => events.length === 4);
    expect(events).toMatchObject([
      { type: 'started', id, messageType: 'task', stream: 'default', attempt: 1 },
      { type: 'retrying', attempt: 1, delay: 0, error: { message: 'once' } },
      { type: 'started', attempt: 2 },
      { type: 'succeeded', attempt: 2, duration: expect.any(Number) },
    ]);
    const rows = await harness.dataSource.query(`SELECT * FROM ${harness.table('message')}`);
    expect(rows.map((row) => ({ ...row, attempts: Number(row.attempts) }))).toMatchObject([
      { id, type: 'task', state: 'Succeeded', attempts: 2, entity_id: '7', error: null },
    ]);
  });

  test.each([
    ['pino', (stream: PassThrough) => pino(stream)],
    [
      'winston',
      (stream: PassThrough) => winston.createLogger({ transports: new winston.transports.Stream({ stream }) }),
    ],
  ])("%s hears of a failure, and neither it nor TypeORM's logger sees the payload", async (_, createLogger) => {
    let log = '';
    const stream = new PassThrough().on('data', (chunk) => (log += chunk));
    const methods = ['logQuery', 'logQueryError', 'logQuerySlow', 'logSchemaBuild', 'logMigration', 'log'];
    const record = (sql: string, parameters: unknown) => stream.write(`${sql} ${parameters}\n`);
    const logger = Object.fromEntries(methods.map((method) => [method, record])) as never;
    const dataSource = await harness.connect({ logging: true, logger });
    const worker = await harness.worker([failing], { dataSource, logger: createLogger(stream) });
    const id = await dataSource.transaction((tx) => worker.queue(tx).enqueue(Task, 's3cret'));
    await until(() => log.includes('failed for good with RangeError'));
    expect(log).toContain(id);
    expect(log).not.toContain('s3cret');
  });
});
