import type { ErrorInfo } from '../contracts/error-info';
import { StepFailedError } from '../contracts/errors';
import type { Flow } from '../contracts/workflows';
import { parseJson } from '../support/json';
import { setImmediate } from '../support/timers';
import type { WorkflowStep } from './step';

/**
 * Calls a workflow's function with a `flow` that runs and stores nothing. Only the steps in `completed` are resolved or rejected, in
 * that order, and all others stay pending. Resolves with the names of the steps that the function asks for.
 */
export async function dryReplay(
  call: (flow: Flow) => unknown,
  flow: Flow,
  completed: readonly WorkflowStep[],
): Promise<Set<string>> {
  const asked = new Map<string, (resolution: Promise<unknown>) => void>();
  await new Promise<void>((begun) => {
    const ask = (name: string, ..._rest: unknown[]): Promise<never> => {
      const resolution = new Promise((resolve) => asked.set(name, resolve));
      resolution.catch(() => undefined);
      begun();
      return resolution as Promise<never>;
    };
    const inert: Flow = { ...flow, progress: async () => {}, step: ask, run: ask, map: ask, waitFor: ask, sleep: ask };
    // A handler class may take some time to be resolved, so the resolutions wait for the function's first request.
    new Promise((resolve) => resolve(call(inert))).then(() => begun(), begun);
  });
  await nextTurn();
  for (const step of completed) {
    const { name, state, error } = step.record;
    const complete = asked.get(name);
    if (!complete) continue;
    complete(
      state === 'Failed'
        ? Promise.reject(new StepFailedError(name, parseJson(error) as ErrorInfo))
        : Promise.resolve(await step.behavior.read(step)),
    );
    await nextTurn();
  }
  return new Set(asked.keys());
}

function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
