import { cancelAllWithEvents, cancelEvent, eventsAmong } from '../../lib/events/cancel';
import { findDeliveriesOf } from '../../lib/events/deliveries';
import { forgetFinished, listAsLate, swapDelayedHeads } from '../../lib/events/late-deliveries';
import { OrderGuard } from '../../lib/events/order-guard';
import { moveStranded, streamsWithWork } from '../../lib/events/stranded';
import { requestSubscription, storeRequested, updateSubscription } from '../../lib/events/subscriptions';
import { ID as id, SUBSCRIPTION, TOKEN as token } from './answers';
import { each, type Calls, type Facade } from './facade';
import { finding } from './feature-calls';

const ROW = {
  ...{ ...SUBSCRIPTION, id, headId: id, lateId: token, orderingKey: 'o', parked: false, isPending: 0 },
  ...{ extras: JSON.stringify({ eventId: id }), deliveredTo: '/', createdAt: 0, entityId: 'e', correlationId: null },
  ...{ unchecked: 0, missed: 0, late: 1, state: 'Succeeded', startsAt: 0, amount: -1 },
};

/** The statements that keep deliveries in order, move them and call them off. */
export function deliveryCalls({ store, worker, caller }: Facade): Calls {
  const found = () => finding(worker.connections, ROW);
  const ofCaller = () => finding(store.connections, { ...ROW, type: 'a' }).in(caller);
  const guard = async () => {
    const reporter = { problem: (_: string, error: unknown) => Promise.reject(error) };
    const services = { connections: found(), instanceId: 'one', announce() {}, reporter };
    const claim = { token, stream: 's', row: { ordered: true } };
    const plan = new OrderGuard(services as never, {} as never, () => {}).plan(
      { route: {}, input: { id } } as never,
      claim as never,
    );
    await plan.trace!({ plan, snooze() {} } as never, async () => {});
  };
  return {
    'events.requestSubscription': () => requestSubscription(worker.connections, SUBSCRIPTION),
    'events.updateSubscription': () => updateSubscription(found(), SUBSCRIPTION),
    'events.storeRequested': () => storeRequested(finding(worker.connections, SUBSCRIPTION)),
    'events.listAsLate': () => listAsLate(found().in('autocommit'), [{ eventId: id, subscription: SUBSCRIPTION }]),
    'events.guard': guard,
    'events.swapDelayedHeads': () => swapDelayedHeads(found()),
    'events.forgetFinished': () => forgetFinished(found().in('autocommit')),
    'events.streamsWithWork': () => streamsWithWork(worker.connections.in('autocommit')),
    'events.moveStranded': () => moveStranded(found(), { types: ['a/mail'], from: 's', to: 't', isConsumed: false }),
    'events.findDeliveries': () =>
      each([{}, { entityId: 'e' }], (labels) =>
        findDeliveriesOf(finding(store.connections, { id, deliveries: 1 }), { id, createdAt: new Date(0), ...labels }),
      ),
    'events.eventsAmong': () => eventsAmong(store.connections.in('autocommit'), [id]),
    'events.cancel': () =>
      each([ofCaller(), store.connections.in(caller)], (connection) => cancelEvent(connection, id, true)),
    'events.cancelAll': () => cancelAllWithEvents(ofCaller(), { type: 'a', stream: 's', orderingKey: 'o' }),
  };
}
