import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { v7 as uuidv7 } from 'uuid';
import type { AdminExtension } from '../admin/extension';
import { ConfigurationError } from '../contracts/errors';
import type { ThrottleDefinition } from '../contracts/throttles';
import { ownDefinition, type Registry, type Route } from '../handlers/registry';
import type { Connections } from '../storage/connection';
import type { StorageExtension } from '../storage/extensions';
import { purgeExpired } from '../storage/purge';
import { insert, update } from '../storage/writes';
import type { Snoozed } from '../support/handler-errors';
import type { FeatureServices, GateFactory, RouteHooks, WorkerExtension } from '../worker/extension';
import type { MaintenanceTask } from '../worker/maintenance-task';
import { ThrottleGate, type Throttle } from './gate';
import type { GroupPass } from './grant';
import { readHeldBack } from './held-back';
import { WHOLE } from './rules';
import { THROTTLE_TABLES } from './tables';

/** A message that waits longer leaves its group meanwhile, so that turns do not step through groups with nothing due. */
const LONG_WAIT_MS = 60_000;
const PURGE_INTERVAL_MS = 30_000;
const PURGE_BATCH = 1000;

/** The routes of each throttle. Throws if one name has two sets of limits. */
function throttlesIn({ routes }: Registry): { definition: ThrottleDefinition; routes: Route[] }[] {
  const all = new Map<string, { definition: ThrottleDefinition; routes: Route[] }>();
  for (const route of routes.values()) {
    const definition = ownDefinition(route)?.throttle;
    if (!definition) continue;
    const known = all.get(definition.name) ?? { definition, routes: [] };
    if (!isDeepStrictEqual(known.definition, definition)) {
      throw new ConfigurationError(
        `Two throttles share the name '${definition.name}' and differ in their limits. Rename one, or define it once and import it.`,
      );
    }
    known.routes.push(route);
    all.set(definition.name, known);
  }
  return [...all.values()];
}

function worker(services: FeatureServices): WorkerExtension {
  const gates = new Map<Route, GateFactory>();
  const hooks = new Map<Route, RouteHooks>();
  for (const { definition, routes } of throttlesIn(services.registry)) {
    const throttle: Throttle = { definition, unwrittenHolds: 0 };
    const gate: GateFactory = (stream, ofStream) => {
      const types = ofStream.map((route) => route.definition.name);
      return new ThrottleGate(services, throttle, stream, types);
    };
    for (const route of routes) {
      gates.set(route, gate);
      hooks.set(route, hooksOf(throttle));
    }
  }
  // A worker with no throttles purges too, though seldom, since the last worker that had one may be gone.
  const every = Math.min(services.settings.retention.sweepInterval, gates.size > 0 ? PURGE_INTERVAL_MS : Infinity);
  return { gates, hooks, tasks: [markPurge(services.connections, every)] };
}

function hooksOf(throttle: Throttle): RouteHooks {
  const { name } = throttle.definition;
  return {
    settle({ permit }, { state, delay }, completion) {
      if (state !== 'New' || !delay) return undefined;
      const leavesGroup = delay > LONG_WAIT_MS;
      const hold = completion.kind === 'snoozed' ? (completion.error as Snoozed).hold : undefined;
      if (!hold) return { leavesGroup };
      throttle.unwrittenHolds++;
      const group_id = hold === 'all' ? WHOLE : (permit as GroupPass).groupId;
      const mark = { id: uuidv7(), throttle: name, group_id, starts: 0, marked_at: delay, expires_at: delay };
      // With a new revision, a turn that has read the meters before the hold cannot claim after it.
      const writes = [insert('throttle_mark', mark), update('throttle', { name, revision: randomUUID() })];
      return { leavesGroup, writes, after: () => throttle.unwrittenHolds-- };
    },
  };
}

/** Deletes the starts and holds that no longer count. Nothing else is kept for a group. */
export function markPurge(connections: Connections, every: number): MaintenanceTask {
  return {
    name: 'purge the starts that throttles have counted',
    every,
    once: 'per schema',
    run: async () => (await purgeExpired(connections, 'throttle_mark', PURGE_BATCH)) === PURGE_BATCH,
  };
}

/** Limits on concurrency and rate that hold across all workers. */
export const throttles = {
  storage: { tables: THROTTLE_TABLES } satisfies StorageExtension,
  checkHandlers: throttlesIn,
  worker,
  admin: (): AdminExtension => ({ heldBack: readHeldBack }),
};
