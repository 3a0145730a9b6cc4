import type { SignalDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import { requireKind } from '../enqueue/envelope';
import { update } from '../storage/writes';
import { describeError } from '../support/describe-error';
import { duration } from '../support/duration';
import { parseJson } from '../support/json';
import { optionsObject, parseOrThrow } from '../support/parse';
import { describeIssues, validate } from '../support/standard-schema';
import type { Run } from './run';
import { nextSignal } from './signals';
import { failed, succeeded, type Kind, type Step } from './step';

const span = duration();
const waitOptions = optionsObject({ timeout: span.optional() });

export function sleepKind(subject: string, given: unknown): Kind {
  const millis = parseOrThrow(span, given, subject, ValidationError);
  return {
    kind: 'sleep',
    async advance(run, step) {
      if (!step.isStored) await run.save(step, { dueAt: run.now + millis });
      else if (step.isDue) await run.save(step, succeeded(null));
    },
    read: () => undefined,
  };
}

export function signalKind(subject: string, signal: SignalDefinition, given: unknown = {}): Kind {
  requireKind(signal, 'signal', `${subject}: waitFor`);
  const { timeout } = parseOrThrow(waitOptions, given, subject, ValidationError);

  /** The payload after its schema, or the error that names the step. */
  const check = async (name: string, text: string | null): Promise<{ value?: unknown; error?: Error }> => {
    const result = signal.schema ? await validate(signal.schema, parseJson(text)) : { value: parseJson(text) };
    if (!result.issues) return { value: result.value };
    const problem = `The signal '${signal.name}' for the step '${name}' does not pass its schema`;
    return { error: new ValidationError(`${problem}: ${describeIssues('payload', result)}`) };
  };

  const look = async (run: Run, step: Step): Promise<void> => {
    const { record } = step;
    const dueAt = record.dueAt ?? (timeout === undefined ? null : run.now + timeout);
    // Read first. A signal that is sent before then is sure to be found, if it has committed.
    const hasTimedOut = record.dueAt !== null && record.dueAt <= run.now;
    const next = await nextSignal(run.services.connections.in('autocommit'), run.claim.id, signal.name);
    const awaits = signal.name;
    if (next && !(hasTimedOut && next.sentAt > record.dueAt!)) {
      const { error } = await check(record.name, next.payload);
      const writes = [update('workflow_signal', { id: next.id, seen: true, taken: true })];
      await run.save(
        step,
        { awaits, attempts: 1, ...(error ? failed(describeError(error)) : succeeded(next.payload)) },
        { writes },
      );
    } else if (hasTimedOut) {
      if (step.isDue) await run.save(step, succeeded(null));
    } else if (record.awaits !== awaits || record.dueAt !== dueAt || !step.isStored)
      await run.save(step, { awaits, dueAt });
  };

  return {
    kind: 'waitFor',
    isWoken: true,
    advance: (run, step) => run.signalLooks.run(() => look(run, step)),
    async read(run, { record }) {
      // It has timed out.
      if (record.attempts === 0) return undefined;
      const { value, error } = await check(record.name, record.result);
      if (error) run.end({ kind: 'threw', error });
      return value;
    },
  };
}
