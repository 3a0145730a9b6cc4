// A worker. Every handler logs its start and its end to a file, and a transactional one also writes a row of `effect`.
import { setTimeout as sleep } from 'node:timers/promises';
import { createHost, createMessaging, handler, job } from 'typeorm-outbox';
import type { HandlerContext, JobDefinition, MessageDefinition } from 'typeorm-outbox';
import * as contracts from './contracts';
import { LEASE_MS, POOL_SIZE, QUERY_TIMEOUT_MS, retry, type Work } from './contracts';
import { dataSource, expose, log, onOrder, persist, settings, tell } from './inside-child';

interface Run extends Work {
  id: string;
  type: string;
  context: HandlerContext;
}
type Body = (run: Run) => unknown;

class PlannedFailure extends Error {}

const transactional = { transactional: true };
const lingersOver = new Set<string>();

async function logged(run: Run, body: Body): Promise<void> {
  const { id, uid } = run;
  const { attempt } = run.context;
  log({ event: 'start', id, uid, attempt });
  try {
    await body(run);
    expose('SIGKILL');
    if (run.failsOnce && attempt === 1) throw new PlannedFailure('The first attempt fails.');
  } catch (error) {
    if (error instanceof PlannedFailure) log({ event: 'threw', id, uid, attempt });
    throw error;
  } finally {
    log({ event: 'end', id, uid, attempt });
  }
}

const onMessage = (type: MessageDefinition<Work>, body: Body, options = {}) =>
  handler(type, ({ id, payload }, context) => logged({ ...payload, id, type: type.name, context }, body), options);

const onJob = (type: JobDefinition<Work>, body: Body, options = {}) =>
  job(type, (params, context) => logged({ ...params, id: context.jobId, type: type.name, context }, body), options);

const takeAMoment: Body = () => sleep(2);

const writeEffect: Body = async ({ id, type, uid, echoes, context }) => {
  const sql = 'INSERT INTO effect (type, uid, message_id, attempt) VALUES ($1, $2, $3, $4)';
  await context.manager.query(sql, [type, uid, id, context.attempt]);
  if (echoes) await context.queue.enqueue(contracts.Echo, { uid }, { entityId: uid });
  const isRerun = lingersOver.delete(id);
  expose('SIGSTOP', id);
  if (isRerun) {
    tell('lingering');
    await sleep(LEASE_MS / 2);
  }
};

const countMerged: Body = async ({ id, context }) => {
  const sql = `SELECT count(*)::integer FROM intent WHERE type = 'keyed' AND message_id = $1`;
  const [{ count }] = await context.manager.query(sql, [id]);
  log({ event: 'saw', id, count });
};

const handlers = [
  onMessage(contracts.Plain, takeAMoment),
  onMessage(contracts.Echo, takeAMoment),
  onMessage(contracts.Ordered, takeAMoment),
  onMessage(contracts.Keyed, countMerged),
  onMessage(contracts.Slow, ({ context: { signal } }) => sleep(2.5 * LEASE_MS, undefined, { signal })),
  onMessage(contracts.Doomed, () => Promise.reject(new PlannedFailure('This message always fails.'))),
  onMessage(contracts.Transactional, writeEffect, transactional),
  onMessage(contracts.OrderedTransactional, writeEffect, transactional),
  onJob(contracts.Step, takeAMoment),
  onJob(contracts.TransactionalStep, writeEffect, transactional),
  onJob(contracts.Continuation, takeAMoment),
];

/** A failure handler is not given the id of its own row, so its effect names the message that failed. */
const onFailure = handler(
  contracts.Doomed.failed,
  ({ message: { id, payload } }, context) =>
    writeEffect({ id, uid: payload.uid, type: contracts.Doomed.failed.name, context }),
  transactional,
);

const everySecond = job(
  contracts.Tick,
  (_params, context) => {
    const uid = String(context.scheduledAt.getTime());
    return logged({ id: context.jobId, uid, type: context.jobType, context }, writeEffect);
  },
  { ...transactional, recurring: [{ cron: '* * * * * *', misfireThreshold: '1d' }] },
);

async function exhaustPool(millis: number): Promise<void> {
  const runners = Array.from({ length: POOL_SIZE }, () => dataSource.createQueryRunner());
  const held = sleep(millis);
  await Promise.allSettled(runners.map((runner) => runner.connect().then(() => held.then(() => runner.release()))));
  tell('poolFreed');
}

async function main(): Promise<void> {
  onOrder((order) => {
    if (order.type === 'exhaustPool') void exhaustPool(order.millis);
    if (order.type === 'linger') lingersOver.add(order.id);
  });
  await persist(() => dataSource.initialize());
  const messaging = createMessaging({
    dataSource,
    instanceId: settings.instanceId,
    consumers: { default: { maxConcurrentHandlers: 20, prefetch: settings.prefetch } },
    handlers: [...handlers, onFailure, everySecond],
    retry,
    jobRetry: retry,
    lease: LEASE_MS,
    queryTimeout: QUERY_TIMEOUT_MS,
    pollInterval: 200,
    shutdownTimeout: 300,
  });
  await persist(() => messaging.start());
  const running = createHost().add(messaging).run();
  tell('ready');
  await running;
  // There is no process.exit(): a timer or a socket that is left behind keeps the process alive, and fails the run.
  process.channel!.unref();
  await dataSource.destroy();
}

void main();
