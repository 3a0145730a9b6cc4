import type { JobDefinition } from '../contracts/definition';
import type { Around } from '../handlers/attempt';
import { ownDefinition, type Route } from '../handlers/registry';
import { replace } from '../storage/writes';
import type { JsonBounds } from '../support/json';
import { encodePayload } from '../support/payload';
import type { FeatureServices, RouteHooks } from '../worker/extension';
import { ProgressWriter } from './progress-writer';

/** The value in the completion of a job that has a `result` schema: what the job returned, as the JSON text to store. */
export class StoredResult {
  constructor(readonly text: string | null) {}
}

type ResultServices = Pick<FeatureServices, 'registry' | 'settings' | 'reporter' | 'runWriter'>;

/** The hooks that store the results and the progress of jobs. */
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
          // The result is bad, but the job has done its work. Another attempt would only do that work again.
          attempt.isFinal = true;
          throw error;
        }
      };
      return {
        ...plan,
        around,
        async progress(given) {
          if (hasReturned) return;
          progress ??= new ProgressWriter(services, claim);
          return progress.report(given);
        },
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
