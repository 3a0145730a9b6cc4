import assert from 'node:assert';
import { adminStoreOn } from '../../lib/admin/store/index';
import { SchemaError } from '../../lib/contracts/errors';
import { CatchUp } from '../../lib/events/catch-up';
import { nextStream, purgeBatch } from '../../lib/events/retention';
import { readSubscriptions, removeSubscription, storeSubscription } from '../../lib/events/subscriptions';
import { advanceSchedules, dueSchedules } from '../../lib/jobs/due-schedules';
import type { NewSchedule, ScheduleQuery } from '../../lib/jobs/schedule-store';
import { searchSchedules } from '../../lib/jobs/search-schedules';
import { SqlSchedules } from '../../lib/jobs/sql-schedules';
import { dialectOf } from '../../lib/messaging/dialects';
import { sweepCancelRequests } from '../../lib/storage/cancel';
import { countCrashes } from '../../lib/storage/crashes';
import { findPredecessor, forgetDeadInstances } from '../../lib/storage/instances';
import { MessagePurge, purgeExpired } from '../../lib/storage/purge';
import { abandon, recoverOwn } from '../../lib/storage/recover';
import { SCHEMA_VERSION } from '../../lib/storage/schema-version';
import type { Selection } from '../../lib/storage/selection-fields';
import { pausedStreams } from '../../lib/storage/streams';
import { MaintenanceElection } from '../../lib/worker/maintenance-election';
import { ERROR, newMessage, settlement } from '../support/store';
import { ID as id, SUBSCRIPTION, TOKEN as token } from './answers';
import { deliveryCalls } from './event-calls';
import { each, type Calls, type Facade } from './facade';
import { featureCalls, finding } from './feature-calls';

const claim = { id, token };
const STATES = ['New', 'InProgress', 'Succeeded', 'Failed', 'Cancelled'] as const;

const SCHEDULE: NewSchedule = {
  ...{ id: 'nightly', jobType: 'a', stream: 's', priority: 0, retry: null, params: null, tenantId: null },
  ...{ cron: '0 0 * * *', timeZone: 'UTC', misfire: 'skip', misfireThreshold: null },
  ...{ skipIfUnfinished: false, declared: false, nextRunAt: 0 },
};
const SCHEDULE_FILTERS: Required<ScheduleQuery> = { id: 'nightly', jobType: 'a', tenantId: 't', after: 'm', limit: 5 };

const FILTERS: Required<Omit<Selection, 'states'>> = {
  ...{ ids: [id], idAbove: id, idBelow: id, idAtMost: id, stream: 's', type: 'a', orderingKey: 'o', owner: 'one' },
  ...{ entityId: 'e', userId: 'u', tenantId: 't', correlationId: 'c', errorName: 'E', errorMessage: 'It broke' },
  ...{ idEndsWith: 'abc', errorContains: 'broke', parked: true, workflow: true, parentId: id },
  ...{ delayed: true, blocking: true, createdAfter: 1, createdBefore: 2, finishedAfter: 1, finishedBefore: 2 },
};

const oneAtATime = (filters: object) => Object.entries(filters).map(([name, value]) => ({ [name]: value }));

const SELECTIONS: Selection[] = [
  ...STATES.map((state) => ({ states: [state] })),
  ...[{}, ...oneAtATime(FILTERS), ...oneAtATime({ delayed: false, blocking: false })].map((filter) => ({
    states: STATES,
    ...filter,
  })),
  { states: STATES, entityId: 'e', idAbove: id, idBelow: id, idAtMost: id },
  // Nothing can match these two.
  { states: ['New'], blocking: true },
  { states: ['Failed'], delayed: true },
];

/** Every method of the Store and the WorkerStore that sends SQL, with each kind of argument that changes the SQL. */
export function callsOn(facade: Facade): Calls {
  return {
    ...applicationCalls(facade),
    ...workerCalls(facade),
    ...adminCalls(facade),
    ...eventCalls(facade),
    ...deliveryCalls(facade),
    ...featureCalls(facade),
  };
}

function applicationCalls({ store, caller, runner, snapshots }: Facade): Calls {
  const { schema } = store;
  const schedules = new SqlSchedules(store.connections);
  const sessions = ['autocommit', caller] as const;
  const enqueue = (messages: object[]) => () => each(sessions, (s) => store.enqueue(s, messages.map(newMessage)));
  const content = { metadata: '{}', extras: '{}', retry: '{}', payload: JSON.stringify('x'.repeat(5000)) };
  const idempotency = { key: 'k', window: 1000 };
  const labels = { entityId: 'e', userId: 'u', tenantId: 't', correlationId: 'c' };
  return {
    // The imagined database has no tables.
    checkSchema: () => store.checkSchema().catch((error: unknown) => assert(error instanceof SchemaError)),
    'schema.version': () => schema.version(),
    'schema.migrate': () => schema.migrate(SCHEMA_VERSION),
    'schema.migrate on a runner': () => dialectOf('mssql').migrateOn(runner, 'outbox', SCHEMA_VERSION),
    'schema.verify': () => schema.verify(),
    'schema.setClock': () => each([undefined, 1000], (at) => schema.setClock(at)),
    'schema.clear': () => schema.clear(),
    enqueue: enqueue([{}]),
    'enqueue with every field': enqueue([{ ...content, ...labels, availableAt: '2030-01-01T00:00:00.000Z' }]),
    'enqueue in bulk': enqueue(Array.from({ length: 101 }, () => ({}))),
    'enqueue with keys': enqueue([{ key: 'k' }, { key: 'l', replace: true }, {}]),
    // Without snapshots an ordering key is refused.
    ...(snapshots && { 'enqueue with ordering keys': enqueue([{ orderingKey: 'o' }, { key: 'k' }]) }),
    'enqueue with an idempotency key': enqueue([{ idempotency }]),
    'enqueue with idempotency keys': enqueue([{ idempotency }, {}]),
    publish: () => each(sessions, (s) => store.publish(s, [newMessage({ ...content, ...labels, idempotency })])),
    'publish in bulk': () => each(sessions, (s) => store.publish(s, [{ idempotency }, {}].map(newMessage))),
    cancel: () => each(sessions, (session) => store.cancel(session, id)),
    'schedules.search': () =>
      each([undefined, 'night'], (text) =>
        searchSchedules(store.connections.in('autocommit'), { text, offset: 5, limit: 5 }),
      ),
    'schedules.now': () => each(sessions, (session) => schedules.now(session)),
    'schedules.upsert': () => each(sessions, (s) => each([false, true], (keep) => schedules.upsert(s, SCHEDULE, keep))),
    'schedules.find': () => each(sessions, (session) => schedules.find(session, SCHEDULE.id)),
    'schedules.disable': () => each(sessions, (session) => schedules.disable(session, SCHEDULE.id)),
    'schedules.enable': () => each(sessions, (session) => schedules.enable(session, SCHEDULE.id, 0)),
    'schedules.remove': () => each(sessions, (session) => schedules.remove(session, SCHEDULE.id)),
    'schedules.list': () =>
      each(sessions, (s) => each([{}, ...oneAtATime(SCHEDULE_FILTERS)], (query) => schedules.list(s, query))),
  };
}

function workerCalls({ worker, caller }: Facade): Calls {
  const settle = (fields: object) => () =>
    each([undefined, caller], (transaction) => worker.settle([settlement(claim, fields)], transaction));
  const { connections } = worker;
  const autocommit = connections.in('autocommit');
  const purge = new MessagePurge(connections);
  const task = { name: 'sweep', every: 1000, once: 'per schema', run: async () => {} } as const;
  const request = { stream: 's', limit: 2, charged: 1, token, inlineLength: 100 };
  const jobs = [newMessage({ availableAt: '2030-01-01T00:00:00.000Z' })];
  return {
    'worker.claim': () =>
      each([['a'], ['a', 'b']], (names) =>
        worker.claim({ ...request, types: names.map((name) => ({ name, limit: 2 })) }),
      ),
    'worker.charge': () => worker.charge(claim),
    'worker.readContents': () => worker.readContents([id]),
    'worker.settle a success': settle({}),
    'worker.settle a retry': settle({ state: 'New', delay: 1000, error: ERROR }),
    'worker.settle a refund': settle({ state: 'New', refund: true }),
    'worker.settle a failure': settle({ state: 'Failed', error: ERROR, blocksKey: true }),
    'worker.settle a cancel': settle({ state: 'Cancelled' }),
    'worker.settle with a follow-up': settle({ followUp: newMessage() }),
    'worker.heartbeat': () => each([[], [claim]], (claims) => worker.heartbeat(claims)),
    'worker.cancelRequests': () => worker.cancelRequests(),
    'worker.pausedStreams': () => pausedStreams(autocommit),
    'worker.findPredecessor': () => findPredecessor(autocommit, 'one'),
    'worker.forgetDeadInstances': () => forgetDeadInstances(autocommit),
    'worker.recoverOwn': () => recoverOwn(connections, 'one'),
    'worker.countCrashes': () => countCrashes(autocommit, [{ id, attempts: 3 }]),
    'worker.abandon': () => abandon(connections, token),
    'worker.dropKey': () => worker.dropKey(id),
    'worker.sweepCancelRequests': () => sweepCancelRequests(connections),
    'worker.purge': () => each([1, 1], (limit) => purge.nextBatch('s', 1000, limit)),
    'worker.purgeKeys': () => purgeExpired(connections, 'idempotency_key', 5),
    'worker.dueSchedules': () =>
      each([[], ['x']], (ids) =>
        dueSchedules(autocommit, { jobTypes: ['a'], declaredIds: ids, excludedIds: ids, limit: 5 }),
      ),
    'worker.advanceSchedules': () =>
      each([[], jobs], (jobs) =>
        connections.transaction((connection) =>
          advanceSchedules(connection, [{ id: SCHEDULE.id, revision: token, nextRunAt: 0, jobs }]),
        ),
      ),
    'worker.updateDetails': () => worker.updateDetails({ stopping: true }),
    'worker.elect': () =>
      new MaintenanceElection(finding(connections, {}).in('autocommit'), token, [task]).isElectedFor(task),
    'worker.deregister': () => worker.deregister(),
  };
}

function eventCalls({ store: { connections } }: Facade): Calls {
  const catchUp = new CatchUp(connections, () => undefined);
  return {
    'events.readSubscriptions': () => readSubscriptions(connections.in('autocommit')),
    'events.storeSubscription': () => storeSubscription(connections, SUBSCRIPTION),
    'events.removeSubscription': () => removeSubscription(connections, SUBSCRIPTION.type),
    'events.check': () => each(['skip', 'wait'] as const, (ifLocked) => catchUp.check(ifLocked)),
    'events.replay': () => each([undefined, 1000], (since) => catchUp.replay(SUBSCRIPTION, since)),
    'events.nextStream': () => nextStream(connections.in('autocommit'), ''),
    'events.purge': () => each([0, 1000], (age) => purgeBatch(connections, 's', age, 5)),
  };
}

function adminCalls({ store }: Facade): Calls {
  const { reads, writes } = adminStoreOn(store.connections);
  const history = { from: 0, bucket: 1000, buckets: 10, sample: 5 };
  const stateLists = [STATES, ['New'], ['Failed']] as const;
  return {
    'reads.now': () => reads.now(),
    'reads.isReadOnly': () => reads.isReadOnly(),
    'reads.ids': () => each(SELECTIONS, (selection) => reads.ids(selection, { order: 'oldest', limit: 5 })),
    'reads.messages': () =>
      each(SELECTIONS, (selection) => reads.messages(selection, { order: 'newest', limit: 5 }, false)),
    'reads.messages with content': () => reads.messages({ states: STATES }, { order: 'oldest', limit: 5 }, true),
    'reads.message': () => each([false, true], (withContent) => reads.message(id, withContent)),
    'reads.count': () => each(SELECTIONS, (selection) => reads.count(selection)),
    'reads.errors': () => reads.errors(id),
    'reads.depth': () => reads.depth(),
    'reads.behind': () => reads.behind('s', ['a']),
    'reads.failuresByTenant': () => reads.failuresByTenant({ states: ['Failed'] }, 5),
    'reads.blocked': () => reads.blocked(),
    'reads.finalErrors': () =>
      each(SELECTIONS, (selection) =>
        reads.finalErrors({ ...selection, states: ['Failed'] }, { order: 'newest', limit: 5 }),
      ),
    'reads.outcomeCounts': () => reads.outcomeCounts(0),
    'reads.history': () => each([history, { ...history, stream: 's', type: 'a' }], (query) => reads.history(query)),
    'reads.failures': () => each(SELECTIONS, (selection) => reads.failures({ ...selection, states: ['Failed'] }, 5)),
    'reads.instances': () => reads.instances(),
    'reads.holdings': () => reads.holdings(),
    'reads.pausedStreams': () => reads.pausedStreams(),
    'writes.retry': () => each(stateLists, (states) => writes.retry([id], states)),
    'writes.cancel': () => each(stateLists, (states) => writes.cancel([id], states)),
    'writes.delete': () => each(stateLists, (states) => writes.delete([id], states)),
    'writes.runNow': () => writes.runNow([id]),
    'writes.pause': () => writes.pause('s'),
    'writes.resume': () => writes.resume('s'),
  };
}
