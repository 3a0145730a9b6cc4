import { defineSignal, defineThrottle, defineWorkflow } from '../../lib';
import { erase } from '../../lib/admin/erase';
import { adminStoreOn } from '../../lib/admin/store/index';
import { groupIdOf } from '../../lib/enqueue/groups';
import type { Outbox, Writer } from '../../lib/enqueue/writer';
import { readResultDetails } from '../../lib/jobs/details';
import { cancelAll } from '../../lib/storage/cancel-all';
import type { Connection, Connections, Session } from '../../lib/storage/connection';
import type { WorkerDialect } from '../../lib/storage/dialect';
import { OrphanPurge } from '../../lib/storage/orphans';
import { RemovalOrder } from '../../lib/storage/removal-order';
import type { WorkerStore } from '../../lib/storage/worker-store';
import { writeWhileClaimed } from '../../lib/storage/write-while-claimed';
import { replace } from '../../lib/storage/writes';
import { history } from '../../lib/tallies/history';
import { updateTallies } from '../../lib/tallies/recount';
import { outcomeCounts } from '../../lib/tallies/totals';
import { adminThrottles } from '../../lib/throttles/admin';
import { markPurge } from '../../lib/throttles/feature';
import { ThrottleGate } from '../../lib/throttles/gate';
import { readHeldBack } from '../../lib/throttles/held-back';
import { reportThrottles } from '../../lib/throttles/report';
import { BatchClaimer } from '../../lib/worker/batch-claimer';
import { requestChecks } from '../../lib/workflows/check-requests';
import { childEnded, hasOpenChild, orderingKeyOf, readChildren } from '../../lib/workflows/child-rows';
import { ChildWatch } from '../../lib/workflows/child-watch';
import { dependantsOf, forgetInWorkflows, quotingNotices } from '../../lib/workflows/dependants';
import { readWorkflowDetails, withWaits } from '../../lib/workflows/details';
import { readHistories, writeStep, type StepRecord } from '../../lib/workflows/records';
import { reviewRetry } from '../../lib/workflows/retry-review';
import { readStoredStep, reviveChildren } from '../../lib/workflows/revive';
import { deliverSignals } from '../../lib/workflows/signal-watch';
import { nextSignal, sendSignal } from '../../lib/workflows/signals';
import { newMessage, settlement } from '../support/store';
import { toEnd } from '../support/to-end';
import { ID as id, TOKEN as token } from './answers';
import { each, type Calls, type Facade } from './facade';

const groupId = groupIdOf('acme');
const THROTTLE = defineThrottle('partner', {
  concurrency: 5,
  rate: { max: 5, per: '1s' },
  perGroup: { concurrency: 2 },
});
const CLAIM = { stream: 's', types: [{ name: 'a', limit: 2 }], limit: 2, charged: 2, token, inlineLength: 100 };
const STEP: StepRecord = {
  ...{ id, workflowId: id, name: 'load', kind: 'map', state: 'Waiting', startedAt: 0, finishedAt: null, dueAt: 1 },
  ...{ position: null, attempts: 0, total: 1, launched: true, failFast: true, watched: true, redo: false },
  ...{ awaits: 'a', result: null, error: null },
};

/** So many reads find the row. It ends the loops that go on while they find one. */
const FINDS = 19;
const ignore = () => undefined;
const { signal } = new AbortController();

/** Connections whose statements are sent as usual, and whose reads all find this row, but for the numbered ones. */
export function finding(connections: Connections, row: object, misses: number[] = []): Connections {
  let reads = 0;
  const found = <Found>(read: Promise<Found[]>) =>
    read.then(() => (++reads <= FINDS && !misses.includes(reads) ? [row as Found] : []));
  const wrap = (connection: Connection): Connection =>
    Object.assign(Object.create(connection) as Connection, {
      select: (build) => found(connection.select(build)),
      lock: (build) => found(connection.lock(build)),
    } satisfies Partial<Connection>);
  return {
    in: (session) => wrap(connections.in(session)),
    transaction: (work) => connections.transaction((connection) => work(wrap(connection))),
  };
}

/** What features get of a worker, with connections whose reads all find this row. */
function servicesOf(worker: WorkerStore, row: object, more: object = {}) {
  const connections = { ...finding(worker.connections, row), ...more };
  return { connections, claims: worker, settings: { pollInterval: 1000 }, announce: ignore };
}

/** The statements that throttles, results, workflows and batches build for themselves. */
export function featureCalls(facade: Facade): Calls {
  return { ...throttleCalls(facade), ...workflowCalls(facade), ...batchCalls(facade), ...operatorCalls(facade) };
}

function throttleCalls({ store, worker, caller }: Facade): Calls {
  const state = JSON.stringify({ claims: { [token]: [token, groupId] } });
  const turn = (row: object, beside: object) => async () => {
    const walkGroups: WorkerDialect['walkGroups'] = async (walk, columns) => ({
      ...(await worker.connections.walkGroups(walk, columns)),
      ...{ revision: token, rulesRevision: token, state, now: 0, ...beside },
      groups: [{ groupId, heads: [{ id, type: 'a' }] }],
    });
    const services = servicesOf(worker, { group: null, limits: '{}', extras: null, ...row }, { walkGroups });
    const gate = new ThrottleGate(services as never, { definition: THROTTLE, unwrittenHolds: 0 }, 's', ['a']);
    await gate.claim(CLAIM, false);
    await gate.close();
  };
  const admin = adminThrottles({
    store: { connections: finding(store.connections, { id, state }), schema: { version: async () => 2 } },
    announcer: { announce: ignore },
  } as unknown as Outbox);
  const details = JSON.stringify({ types: ['a'], throttles: [['a', THROTTLE]] });
  const reported = {
    details,
    group: null,
    limits: '{}',
    id,
    token,
    groupId,
    stream: 's',
    type: 'a',
    count: 1,
    extras: null,
  };
  return {
    'enqueue in a group': () =>
      each(['autocommit', caller] as const, (s) => store.enqueue(s, [newMessage({ groupId })])),
    'worker.serveNudges': () => worker.serveNudges('s'),
    'worker.walkGroups': turn({ id, token }, {}),
    'throttles.create': turn({}, { revision: null }),
    'throttles.file': turn({ id, token }, { hasUnfiled: 1 }),
    'throttles.fence': turn({ id: token, token, isExpired: 1 }, {}),
    'throttles.leave a group': () => worker.settle([settlement({ id, token }, { state: 'New', leavesGroup: true })]),
    'throttles.purge': () => markPurge(finding(worker.connections, { id }), 1000).run(signal),
    'throttles.set': () => admin.set('partner', { concurrency: 1 }, { group: 'acme' }),
    'throttles.reset': () => admin.reset('partner'),
    'throttles.heldBack': () => readHeldBack(finding(store.connections, { ...reported, state }).in('autocommit')),
    'throttles.report': () =>
      each([state, null], (state) =>
        reportThrottles(finding(store.connections, { ...reported, state }).in('autocommit')),
      ),
  };
}

function workflowCalls({ store, worker, caller }: Facade): Calls {
  const sessions = ['autocommit', caller] as const;
  const autocommit = worker.connections.in('autocommit');
  const row = { ...STEP, token, stepId: id, stream: 's', type: 'a', message: 'It broke', isDue: 0 };
  const watch = (found: object) => () =>
    new ChildWatch(finding(worker.connections, { ...row, ...found }), ignore).repair(id);
  const send = (session: Session, target: unknown) => {
    const outbox = { store: { connections: finding(store.connections, row) }, settings: { maxPayloadBytes: 100 } };
    const write: Writer['write'] = (work) => work(session, new Set());
    return sendSignal({ outbox, write } as unknown as Writer, target, defineSignal('approved'), 1);
  };
  const child = { id, workflow_id: id, step_id: id, ordinal: 0, state: 'Open' };
  const writes = [
    writeStep(STEP),
    childEnded(id, 'Succeeded', '1', null),
    replace('job_result', { id, result: '1' }),
    replace('job_progress', { id, progress: '{}' }),
    { action: 'insert', table: 'workflow_child', rows: [child] } as const,
  ];
  const fenced = { claim: { id, token }, changes: [{ kind: 'resetAttempts', id } as const], writes };
  const enqueued = { priority: 0, orderingKey: null, blocksKey: null };
  const failedStep = {
    ...row,
    ...enqueued,
    state: 'Failed',
    redo: true,
    result: '{}',
    now: 0,
    startsAt: 0,
    amount: 1,
  } as const;
  const kept = { ...row, hasSteps: 1, hasSignals: 1, progress: null, payload: null };
  return {
    'workflows.record': () =>
      each(sessions, (s) => writeWhileClaimed(finding(worker.connections, row).in(s), [fenced])),
    'workflows.readHistories': () => readHistories(finding(worker.connections, row).in('autocommit'), [id]),
    'workflows.readChildren': () => readChildren(autocommit, STEP).then(() => hasOpenChild(autocommit, STEP)),
    'workflows.sendSignal': () =>
      each(sessions, (s) => each([id, { workflow: defineWorkflow('a'), entityId: 'e' }], (target) => send(s, target))),
    'workflows.orderingKeyOf': () => orderingKeyOf(autocommit, id),
    'workflows.nextSignal': () => nextSignal(autocommit, id, 'approved'),
    'workflows.deliverSignals': () => deliverSignals(finding(worker.connections, { ...row, name: 'a' }), ignore),
    'workflows.watch a cancelled parent': watch({ hasOpen: 1, isParentGone: 1, parentState: 'Cancelled' }),
    'workflows.watch a waiting parent': watch({ hasOpen: 0, isParentGone: 0, parentState: null }),
    'workflows.watch a deleted parent': watch({ hasOpen: 0, isParentGone: 1, parentState: null }),
    'workflows.requestChecks': () =>
      each(sessions, async (s) => {
        const connection = finding(store.connections, { id, stepId: token }).in(s);
        await connection.write(await requestChecks(connection, [{ kind: 'erase', id, isFinished: true }]));
      }),
    'workflows.serveRequests': () =>
      new ChildWatch(finding(worker.connections, { ...row, childId: id, parentState: null }), ignore).serveRequests(),
    'workflows.purge': async () => {
      // For each table, the second read is the one that must find no body.
      const connections = finding(worker.connections, { ...row, isGone: 1 }, [2, 4, 6, 8, 10]);
      const purge = new OrphanPurge(connections.in('autocommit'));
      while (await purge.nextPage());
    },
    'workflows.waits': () => withWaits(autocommit, [{ id, delayed: true } as never]),
    'results.details': () => readResultDetails(finding(store.connections, kept).in('autocommit'), { id }),
    'workflows.reviewRetry': () =>
      finding(store.connections, { ...failedStep, parentId: token, extras: null }).transaction((connection) =>
        reviewRetry(connection, [id]),
      ),
    'workflows.reviveChildren': () =>
      each(['Failed', 'Succeeded'], (state) =>
        finding(worker.connections, { ...failedStep, state }).transaction(async (connection) => {
          await readStoredStep(connection, STEP);
          await reviveChildren(connection, { id, token }, [{ ...child, ...failedStep, endedAt: 0 }]);
        }),
      ),
    'workflows.details': () =>
      readWorkflowDetails(finding(store.connections, kept).in('autocommit'), { id, state: 'Succeeded' }),
  };
}

function batchCalls({ worker }: Facade): Calls {
  const route = { definition: { name: 'a' }, batch: { size: 2, wait: 100 } };
  const claims = [{ id, row: { deferred: true, attempts: 1 }, retry: { maxAttempts: 2 } }];
  const services = { workerStore: servicesOf(worker, { id, due: 2, age: 0, characters: 1 }), settings: {} };
  const claimer = { claim: async () => ({ claims }), abandonUnanswered: async () => {} };
  const batcher = new BatchClaimer(services as never, 's', route as never, claimer as never);
  return { 'batches.claim': () => batcher.claim(1, false) };
}

function operatorCalls({ store, worker, caller }: Facade): Calls {
  const sessions = ['autocommit', caller] as const;
  const labels = { entityId: 'e', userId: 'u', tenantId: 't', correlationId: 'c', orderingKey: 'o', key: 'k' };
  const tally = { version: 2, stream: 's', type: 'a', state: 'Failed', until: 120_000, startsAt: 0, amount: 1 };
  const cursor = { countedUntil: 60_000, checkedUntil: 0, now: 1_000_000, total: 1, finishedAt: 900_000 };
  const child = { version: 2, id, workflowId: token, childId: id, failedType: 'a', position: 1 };
  return {
    cancelAll: () =>
      each(sessions, async (session) => {
        await store.cancelAll(session, { type: 'a', stream: 's', ...labels });
        await cancelAll(finding(store.connections, { ...tally, id, isFarOff: 1 }).in(session), { type: 'a' });
      }),
    removalOrder: async () => {
      const order = new RemovalOrder(store.connections.in('autocommit'));
      await order.sort([id]);
      await order.parked({ states: ['New'], ...labels }, 1, { id, position: 1 }).next();
    },
    erase: () => {
      const connections = finding(store.connections, child);
      const removalOrder = new RemovalOrder(connections.in('autocommit'));
      const parts = { store: adminStoreOn(store.connections), removalOrder, announce: ignore, extensions: [] };
      return erase(connections, parts, { userId: 'u' }, { timeout: 0 });
    },
    'erase a child': async () => {
      const quoted = {
        ...child,
        type: 'a',
        awaits: 'a',
        hasFailed: 1,
        message: 'It broke',
        stack: null,
        workflowId: id,
      };
      const connections = finding(store.connections, quoted);
      await dependantsOf(connections.in('autocommit'), [id]);
      await quotingNotices(connections.in('autocommit'), [id]);
      await forgetInWorkflows(connections, [id]);
    },
    'tallies.update': () =>
      each([[2], [2, 3]], (misses) =>
        toEnd(updateTallies(finding(worker.connections, { ...tally, ...cursor, id, grain: 'minute' }, misses))),
      ),
    'tallies.totals': () => outcomeCounts(finding(store.connections, tally, [3]).in('autocommit'), 1),
    'tallies.history': () =>
      history(
        finding(store.connections, tally, [3]),
        { from: 0, bucket: 90_000, buckets: 2, sample: 5, type: 'a' },
        false,
      ),
  };
}
