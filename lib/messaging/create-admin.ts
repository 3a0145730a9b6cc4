import { Admin, type AdminParts } from '../admin/admin';
import type { Outbox } from '../enqueue/writer';
import { adminSubscriptions } from '../events/admin';
import { findDeliveriesOf } from '../events/deliveries';
import { adminSchedules } from '../jobs/admin';
import type { IJobScheduler } from '../contracts/jobs';
import { adminThrottles } from '../throttles/admin';
import { signalByName } from '../workflows/signals';
import { FEATURES } from './features';

/** Joins the operators' own queries and actions with what features add to them, and with the features' public members. */
export function createAdmin(outbox: Outbox, jobs: () => IJobScheduler, vitals: AdminParts['vitals']): Admin {
  const { connections } = outbox.store;
  const admin: Admin = new Admin({
    outbox,
    vitals,
    extensions: FEATURES.flatMap((feature) => feature.admin?.(outbox) ?? []),
    schedules: adminSchedules(connections, jobs),
    subscriptions: adminSubscriptions(outbox, (type) => admin.cancel({ type, state: ['New', 'InProgress', 'Failed'] })),
    throttles: adminThrottles(outbox),
    findDeliveries: (event) => findDeliveriesOf(connections, event),
    signal: (id, name, payload) => signalByName(outbox, id, name, payload),
  });
  return admin;
}
