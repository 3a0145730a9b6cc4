import type { SignalDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import { requireKind } from '../enqueue/envelope';
import { update } from '../storage/writes';
import { describeError } from '../support/describe-error';
import { duration } from '../support/duration';
import { parseJson } from '../support/json';
import { optionsObject, parseOrThrow } from '../support/parse';
import { describeIssues, validate } from '../support/standard-schema';
import type { WorkflowRun } from './run';
import { nextSignal } from './signals';
import { failed, succeeded, type StepBehavior, type WorkflowStep } from './step';

const span = duration();
const waitOptions = optionsObject({ timeout: span.optional() });

/** The behavior of `flow.sleep`. */
export function sleepStep(run: WorkflowRun, subject: string, given: unknown): StepBehavior {
  const millis = parseOrThrow(span, given, subject, ValidationError);
  return {
    kind: 'sleep',
    async advance(step) {
      if (!step.isStored) await run.save(step, { dueAt: run.now + millis });
      else if (step.isDue) await run.save(step, succeeded(null));
    },
    read: () => undefined,
  };
}

/**
 * The behavior of `flow.waitFor`. The step's `attempts` is 1 once it has taken a signal, and stays 0 if it times out.
 */
export function signalStep(
  run: WorkflowRun,
  subject: string,
  signal: SignalDefinition,
  given: unknown = {},
): StepBehavior {
  requireKind(signal, 'signal', `${subject}: waitFor`);
  const { timeout } = parseOrThrow(waitOptions, given, subject, ValidationError);

  /** Gives the payload as the signal's schema has parsed it, or else an error that names the step. */
  const parseSignal = async (name: string, text: string | null): Promise<{ value?: unknown; error?: Error }> => {
    const result = signal.schema ? await validate(signal.schema, parseJson(text)) : { value: parseJson(text) };
    if (!result.issues) return { value: result.value };
    const problem = `The signal '${signal.name}' for the step '${name}' does not pass its schema`;
    return { error: new ValidationError(`${problem}: ${describeIssues('payload', result)}`) };
  };

  const takeSignalOrWait = async (step: WorkflowStep): Promise<void> => {
    const { record } = step;
    const dueAt = record.dueAt ?? (timeout === undefined ? null : run.now + timeout);
    // The clock is read before the signals are. So a signal that was sent before the timeout is sure to be found, if it
    // has committed.
    const hasTimedOut = record.dueAt !== null && record.dueAt <= run.now;
    const next = await nextSignal(run.services.connections.in('autocommit'), run.claim.id, signal.name);
    const awaits = signal.name;
    if (next && !(hasTimedOut && next.sentAt > record.dueAt!)) {
      const { error } = await parseSignal(record.name, next.payload);
      const writes = [update('workflow_signal', { id: next.id, seen: true, taken: true })];
      await run.save(
        step,
        { awaits, attempts: 1, ...(error ? failed(describeError(error)) : succeeded(next.payload)) },
        { writes },
      );
    } else if (hasTimedOut) {
      if (step.isDue) await run.save(step, succeeded(null));
    } else if (record.awaits !== awaits || record.dueAt !== dueAt || !step.isStored) {
      await run.save(step, { awaits, dueAt });
    }
  };

  return {
    kind: 'waitFor',
    canBeWoken: true,
    advance: (step) => run.signalMutex.run(() => takeSignalOrWait(step)),
    async read({ record }) {
      // The step has timed out without taking a signal.
      if (record.attempts === 0) return undefined;
      const { value, error } = await parseSignal(record.name, record.result);
      if (error) run.end({ kind: 'threw', error });
      return value;
    },
  };
}
