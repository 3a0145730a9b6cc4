// What a worker runs.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { batchHandler, handler, job, workflow } from 'typeorm-outbox';
import type { JobContext, MessageDefinition, MessagingEvent, SubscriptionDefinition } from 'typeorm-outbox';
import * as contracts from './contracts';
import { LEASE_MS, type Work } from './contracts';
import { exposeToFreeze, insertEffects, logged, onJob, onMessage, PlannedFailure, takeAMoment } from './handling';
import { transactional, writeEffect, type Body } from './handling';
import { expose, log, query, settings } from './inside-child';

const countMerged: Body = async ({ id, uid, context }) => {
  const sql = `SELECT count(*) AS count FROM intent WHERE type = 'keyed' AND message_id = $1`;
  const [{ count }] = await query(context.manager, sql, [id]);
  log({ event: 'saw', id, uid, count: Number(count) });
};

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

const probe = handler(
  contracts.probeOf(settings.name),
  (_message, { attempt }) => {
    if (attempt === 1) throw new PlannedFailure('The first attempt fails.');
  },
  transactional,
);

const onEvent = (type: SubscriptionDefinition<Work>, body: Body, options = {}) =>
  handler(
    type,
    ({ id, eventId, payload }, context) => {
      log({ event: 'delivered', id, uid: payload.uid, eventId });
      return logged({ ...payload, id, type: type.name, context }, body);
    },
    options,
  );

const onThrottled = (type: MessageDefinition<Work>, millis: () => number) =>
  onMessage(type, async ({ id, group }) => {
    log({ event: 'admitted', id, type: type.name, group: group! });
    await sleep(millis());
    await exposeToFreeze([id], 'throttled');
    expose('SIGKILL', id, 'throttled');
    log({ event: 'left', id });
  });

/** A batch's context has only the highest attempt of its messages, so each one's own is taken from its event. */
const attemptOf = new Map<string, number>();

const inBatches = batchHandler(
  contracts.Batched,
  async (messages, context) => {
    const runs = messages.map(({ id, type, payload }) => ({ ...payload, id, type, attempt: attemptOf.get(id)! }));
    const logAll = (event: 'start' | 'end' | 'threw', some = runs): void =>
      some.forEach(({ id, uid, attempt }) => log({ event, id, uid, attempt }));
    logAll('start');
    try {
      const failing = runs.filter(({ failsOnce, attempt }) => failsOnce && attempt === 1);
      await insertEffects(
        context,
        runs.filter((run) => !failing.includes(run)),
        'after a batch',
      );
      await exposeToFreeze(
        runs.map(({ id }) => id),
        'batch',
      );
      expose('SIGKILL', undefined, 'batch');
      if (failing.length > 0 && runs.length % 2 === 0) {
        logAll('threw');
        throw new PlannedFailure('The whole batch fails.');
      }
      logAll('threw', failing);
      for (const run of failing) context.fail(run, new PlannedFailure('The first attempt fails.'));
    } finally {
      logAll('end');
    }
  },
  { ...transactional, size: 25, wait: 20 },
);

const saga = workflow(contracts.Saga, async ({ uid, failsOnce }, flow) => {
  const { jobId: id } = flow;
  const drawn = await flow.step('draw', () => randomInt(1_000_000));
  const takeEffect = async (type: string, context: JobContext): Promise<number> => {
    await insertEffects(context, [{ id, type, uid, attempt: context.attempt, drawn }], 'after a step');
    await exposeToFreeze([id], 'step');
    expose('SIGKILL', id, 'step');
    if (failsOnce && context.attempt === 1) throw new PlannedFailure('The first attempt fails.');
    return drawn;
  };
  const [reserve, apply] = contracts.SAGA_STEPS;
  const own = { entityId: uid };
  const items = Array.from({ length: contracts.CHILDREN - 1 }, () => ({ uid, drawn, failsOnce }));
  const [reserved, mapped] = await Promise.all([
    flow.step(reserve, (context) => takeEffect(reserve, context), transactional),
    flow.map('parts', contracts.SagaChild, items, own),
    flow.sleep('rest', drawn % 100),
  ]);
  const single = await flow.run('part', contracts.SagaChild, { uid, drawn }, own);
  await flow.step(
    'ask',
    ({ queue }) => queue.enqueue(contracts.Approve, { uid, drawn, workflowId: id }, { ...own, delay: drawn % 30 }),
    transactional,
  );
  const approved = await flow.waitFor('approval', contracts.Approved);
  const applied = await flow.step(apply, (context) => takeEffect(apply, context), transactional);
  return [reserved, ...mapped, single, approved, applied];
});

const sagaChild = job(
  contracts.SagaChild,
  async (params, context) => {
    await logged({ ...params, id: context.jobId, type: context.jobType, context }, writeEffect);
    return params.drawn;
  },
  transactional,
);

const approve = handler(
  contracts.Approve,
  ({ id, type, payload: { uid, drawn, workflowId } }, context) => {
    const target = drawn % 2 === 0 ? workflowId : { workflow: contracts.Saga, entityId: uid };
    return logged({ id, type, uid, context }, () => context.jobs.signal(target, contracts.Approved, drawn));
  },
  transactional,
);

export const handlers = [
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
  onMessage(contracts.Idempotent, writeEffect, transactional),
  onEvent(contracts.PlainSubscriber, takeAMoment),
  onEvent(contracts.TransactionalSubscriber, writeEffect, transactional),
  // Some must outlast several claims, or a place too many would be free again before the next one starts.
  onThrottled(contracts.Capped, () => (randomInt(5) === 0 ? 300 : 20)),
  onThrottled(contracts.Paced, () => 2),
  onFailure,
  everySecond,
  probe,
  inBatches,
  saga,
  sagaChild,
  approve,
];

export function onWorkerEvent(event: MessagingEvent): void {
  if (event.type === 'started' && event.messageType === contracts.Batched.name) attemptOf.set(event.id, event.attempt);
  if (event.type !== 'succeeded' && event.type !== 'retrying') return;
  attemptOf.delete(event.id);
  if (event.messageType === contracts.Capped.name) log({ event: 'settled', id: event.id });
}
