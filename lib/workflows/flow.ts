import type { JobDefinition, SignalDefinition } from '../contracts/definition';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { JobContext } from '../contracts/handler';
import { LIMITS } from '../contracts/limits';
import type { Flow } from '../contracts/workflows';
import { checkProgress } from '../handlers/progress';
import { name as nameOf } from '../support/fields';
import { parseOrThrow } from '../support/parse';
import { childStep, mapStep } from './children';
import { functionStep, runningStep } from './function-step';
import type { WorkflowRun } from './run';
import type { StepBehavior } from './step';
import type { StepLog } from './step-log';
import { signalStep, sleepStep } from './waits';

const stepName = nameOf(LIMITS.typeName);

/**
 * Makes the `flow` that a workflow's function is given. A mistake in using `flow` ends the run directly, so the
 * function cannot catch the error, and the workflow fails.
 */
export function createFlow(run: WorkflowRun, context: JobContext, log: StepLog): Flow {
  const { jobId, jobType, scheduledAt, correlationId, tenantId } = context;

  const ask = (name: string, createBehavior: (subject: string) => StepBehavior): Promise<never> => {
    const outer = runningStep(run);
    if (outer !== undefined) {
      const error = new MessagingError(
        `The step '${name}' of '${jobType}' was begun inside the step '${outer}'. Only the workflow's own function may use flow.`,
      );
      run.end({ kind: 'threw', error });
      // The workflow cannot end before the outer step has, so throw into that step instead of leaving it waiting.
      throw error;
    }
    const resolution = run.ask(name, () => {
      parseOrThrow(stepName, name, `The name of a step of '${jobType}'`, ValidationError);
      return createBehavior(`Bad step '${name}' of '${jobType}'`);
    });
    log.follow(name, resolution);
    return resolution as Promise<never>;
  };

  return {
    jobId,
    jobType,
    scheduledAt,
    correlationId,
    tenantId,
    progress: async (given) =>
      runningStep(run) === undefined ? run.report(checkProgress(given)) : context.progress(given),
    step: (name, fn, options) => ask(name, (subject) => functionStep(run, subject, fn, options)),
    run: (name: string, job: JobDefinition, params?: unknown, options?: unknown) =>
      ask(name, (subject) => childStep(run, subject, job, params, options)),
    map: (name: string, job: JobDefinition, items: readonly unknown[], options?: unknown) =>
      ask(name, (subject) => mapStep(run, subject, job, items, options)),
    waitFor: (name: string, signal: SignalDefinition, options?: unknown) =>
      ask(name, (subject) => signalStep(run, subject, signal, options)),
    sleep: (name, duration) => ask(name, (subject) => sleepStep(run, subject, duration)),
  };
}
