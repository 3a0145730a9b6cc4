import type { JobDefinition, SignalDefinition } from '../contracts/definition';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { JobContext } from '../contracts/handler';
import { LIMITS } from '../contracts/limits';
import type { Flow } from '../contracts/workflows';
import { checkProgress } from '../handlers/progress';
import { name as nameOf } from '../support/fields';
import { parseOrThrow } from '../support/parse';
import { childKind, mapKind } from './children';
import { functionKind, runningStep } from './function-step';
import type { Run } from './run';
import type { Kind } from './step';
import type { Trace } from './trace';
import { signalKind, sleepKind } from './waits';

const stepName = nameOf(LIMITS.typeName);

/** What the function of a workflow gets. A mistake in using it fails the workflow, and cannot be caught. */
export function createFlow(run: Run, context: JobContext, trace: Trace): Flow {
  const { jobId, jobType, scheduledAt, correlationId, tenantId } = context;

  const ask = (name: string, kindOf: (subject: string) => Kind): Promise<never> => {
    const outer = runningStep(run);
    if (outer !== undefined) {
      const error = new MessagingError(
        `The step '${name}' of '${jobType}' was begun inside the step '${outer}'. Only the workflow's own function may use flow.`,
      );
      run.end({ kind: 'threw', error });
      // The outer step has to end before the workflow can.
      throw error;
    }
    const answer = run.ask(name, () => {
      parseOrThrow(stepName, name, `The name of a step of '${jobType}'`, ValidationError);
      return kindOf(`Bad step '${name}' of '${jobType}'`);
    });
    trace.follow(name, answer);
    return answer as Promise<never>;
  };

  return {
    ...{ jobId, jobType, scheduledAt, correlationId, tenantId },
    progress: async (given) =>
      runningStep(run) === undefined ? run.report(checkProgress(given)) : context.progress(given),
    step: (name, fn, options) => ask(name, (subject) => functionKind(subject, fn, options)),
    run: (name, job, ...[params, options]) => ask(name, (subject) => childKind(subject, job, params, options)),
    map: (name: string, job: JobDefinition, items: readonly unknown[], options?: unknown) =>
      ask(name, (subject) => mapKind(subject, job, items, options)),
    waitFor: (name: string, signal: SignalDefinition, options?: unknown) =>
      ask(name, (subject) => signalKind(subject, signal, options)),
    sleep: (name, duration) => ask(name, (subject) => sleepKind(subject, duration)),
  };
}
