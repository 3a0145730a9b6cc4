import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { v7 as uuidv7 } from 'uuid';
import { ConfigurationError } from '../contracts/errors';
import type { ThrottleDefinition } from '../contracts/throttles';
import { ownDefinition, type Registry, type Route } from '../handlers/registry';
import { JobWorker } from '../hosting/job-worker';
import { purgeExpired } from '../storage/purge';
import { insert, update } from '../storage/writer';
import type { Snoozed } from '../support/handler-errors';
import type { Feature, Gatekeeper, Hooks } from '../worker/feature';
import type { Runtime, Upkeep } from '../worker/runtime';
import { ThrottleGate, type Throttle } from './gate';
import type { GroupPass } from './grant';
import { WHOLE } from './rules';

/** A message that waits longer leaves its group meanwhile, so that turns do not step through groups with nothing due. */
const LONG_WAIT_MS = 60_000;
const PURGE_INTERVAL_MS = 30_000;
const PURGE_BATCH = 1000;

/** The routes of each throttle. Throws if one name has two sets of limits. */
export function throttlesIn({ routes }: Registry): { definition: ThrottleDefinition; routes: Route[] }[] {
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

export function throttleFeature(runtime: Runtime): Feature {
  const gatekeepers = new Map<Route, Gatekeeper>();
  const hooks = new Map<Route, Hooks>();
  const throttles = throttlesIn(runtime.registry).map(({ definition, routes }) => {
    const throttle: Throttle = { definition, unwrittenHolds: 0, hasMarked: false };
    const gatekeeper: Gatekeeper = (stream, own) =>
      new ThrottleGate(
        runtime,
        throttle,
        stream,
        own.map((route) => route.definition.name),
      );
    for (const route of routes) {
      gatekeepers.set(route, gatekeeper);
      hooks.set(route, hooksOf(throttle));
    }
    return throttle;
  });
  return { gatekeepers, hooks, upkeep: throttles.length > 0 ? [upkeepOf(runtime, throttles)] : [] };
}

function hooksOf(throttle: Throttle): Hooks {
  const { name } = throttle.definition;
  return {
    sequel({ pass }, { state, delay }, outcome) {
      if (state !== 'New' || !delay) return undefined;
      const leavesGroup = delay > LONG_WAIT_MS;
      const hold = outcome.kind === 'snoozed' ? (outcome.error as Snoozed).hold : undefined;
      if (!hold) return { leavesGroup };
      throttle.unwrittenHolds++;
      throttle.hasMarked = true;
      const group_id = hold === 'all' ? WHOLE : (pass as GroupPass).groupId;
      const mark = { id: uuidv7(), throttle: name, group_id, starts: 0, marked_at: delay, expires_at: delay };
      // With a new revision, a turn that has read the meters before the hold cannot claim after it.
      const writes = [insert('throttle_mark', mark), update('throttle', { name, revision: randomUUID() })];
      return { leavesGroup, writes, after: () => throttle.unwrittenHolds-- };
    },
  };
}

function upkeepOf(runtime: Runtime, throttles: readonly Throttle[]): Upkeep {
  const { settings, reporter } = runtime;
  const purge = async (signal: AbortSignal): Promise<void> => {
    if (!throttles.some(({ hasMarked }) => hasMarked)) return;
    for (const throttle of throttles) throttle.hasMarked = false;
    await purgeMarks(runtime, signal).catch((error: unknown) => {
      if (!signal.aborted) reporter.problem('purge the starts that throttles have counted', error);
    });
  };
  const worker = new JobWorker({
    name: 'throttles',
    period: PURGE_INTERVAL_MS,
    process: purge,
    logger: settings.logger,
  });
  return {
    start: () => worker.start(),
    stop: () => worker.stop(),
  };
}

/** Deletes the starts and holds that no longer count. Nothing else is kept for a group. */
export async function purgeMarks({ workerStore }: Runtime, signal: AbortSignal): Promise<void> {
  for (let purged = PURGE_BATCH; purged === PURGE_BATCH && !signal.aborted;) {
    purged = await purgeExpired(workerStore.connections, 'throttle_mark', PURGE_BATCH);
  }
}
