import type { JobDefinition } from '../contracts/definition';
import type { Around } from '../handlers/attempt';
import { ownDefinition, type Route } from '../handlers/registry';
import { replace } from '../storage/writes';
import type { JsonBounds } from '../support/json';
import { encodePayload } from '../support/payload';
import type { FeatureServices, RouteHooks } from '../worker/extension';
import { ProgressWriter } from './progress-writer';

/** What the run of a job with a `result` returns: that value as it is stored. */
export class StoredResult {
  constructor(readonly text: string | null) {}
}

type ResultServices = Pick<FeatureServices, 'registry' | 'settings' | 'reporter' | 'runWriter'>;

/** The hooks that store what jobs return, and how far they have come. */
export function resultHooks(services: ResultServices): Map<Route, RouteHooks> {
  const hooks = new Map<Route, RouteHooks>();
  for (const route of services.registry.routes.values()) {
    const job = ownDefinition(route);
    if (job?.kind !== 'job') continue;
    hooks.set(route, hooksOf(services, job as JobDefinition));
  }
  return hooks;
}

export function resultBounds(name: string, maxBytes: number): JsonBounds {
  return { subject: `Bad result of '${name}'`, root: 'result', maxBytes, limitName: 'maxPayloadBytes' };
}

function hooksOf(services: ResultServices, { name, result }: JobDefinition): RouteHooks {
  const bounds = resultBounds(name, services.settings.maxPayloadBytes);
  return {
    plan(plan, claim) {
      let progress: ProgressWriter | undefined;
      let hasReturned = false;
      const around: Around = async (attempt, context, call) => {
        let value: unknown;
        try {
          value = await (plan.around ? plan.around(attempt, context, call) : call(context));
        } finally {
          hasReturned = true;
          if (progress) await progress.flush();
        }
        if (!result) return undefined;
        try {
          return new StoredResult(await encodePayload(result, value, bounds));
        } catch (error) {
          // Its work is done, and another attempt would only do it again.
          attempt.isFinal = true;
          throw error;
        }
      };
      return {
        ...plan,
        around,
        progress: async (given) =>
          hasReturned ? undefined : (progress ??= new ProgressWriter(services, claim)).report(given),
      };
    },

    settle:
      result &&
      (({ id }, _verdict, outcome) =>
        outcome.kind === 'returned'
          ? { writes: [replace('job_result', { id, result: (outcome.value as StoredResult).text })] }
          : undefined),
  };
}
