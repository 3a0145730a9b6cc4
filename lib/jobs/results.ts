import type { JobDefinition } from '../contracts/definition';
import type { Around } from '../handlers/attempt';
import { ownDefinition, type Route } from '../handlers/registry';
import { replace } from '../storage/writer';
import type { JsonBounds } from '../support/json';
import { encodePayload } from '../support/payload';
import type { Feature, Hooks } from '../worker/feature';
import type { RunWriter } from '../worker/run-writer';
import type { Runtime } from '../worker/runtime';
import { ProgressWriter } from './progress-writer';

/** What the run of a job with a `result` returns: that value as it is stored. */
export class StoredResult {
  constructor(readonly text: string | null) {}
}

/** Stores what jobs return, and how far they have come. It must come after any feature that runs a job's function. */
export function resultsFeature(runtime: Runtime, writer: RunWriter): Feature {
  const hooks = new Map<Route, Hooks>();
  for (const route of runtime.registry.routes.values()) {
    const job = ownDefinition(route);
    if (job?.kind !== 'job') continue;
    hooks.set(route, hooksOf(runtime, writer, job as JobDefinition));
  }
  return { hooks };
}

export function resultBounds(name: string, maxBytes: number): JsonBounds {
  return { subject: `Bad result of '${name}'`, root: 'result', maxBytes, limitName: 'maxPayloadBytes' };
}

function hooksOf(runtime: Runtime, writer: RunWriter, { name, result }: JobDefinition): Hooks {
  const bounds = resultBounds(name, runtime.settings.maxPayloadBytes);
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
          hasReturned ? undefined : (progress ??= new ProgressWriter(runtime, writer, claim)).report(given),
      };
    },

    sequel:
      result &&
      (({ id }, _verdict, outcome) =>
        outcome.kind === 'returned'
          ? { writes: [replace('job_result', { id, result: (outcome.value as StoredResult).text })] }
          : undefined),
  };
}
