import { AsyncLocalStorage } from 'node:async_hooks';
import { z } from 'zod';
import { MessagingError, ValidationError } from '../contracts/errors';
import type { JobContext } from '../contracts/handler';
import { Attempt, type OverduePart } from '../handlers/attempt';
import type { Route } from '../handlers/registry';
import { conclude } from '../handlers/transaction';
import { judge, type Completion } from '../lifecycle/verdict';
import type { HandlerTransaction } from '../storage/transaction';
import { isTooLarge } from '../storage/write-sizes';
import { writeWhileClaimed } from '../storage/write-while-claimed';
import { errorClass } from '../support/describe-error';
import { timerDuration } from '../support/duration';
import type { Snoozed } from '../support/handler-errors';
import { parseJson, toJson } from '../support/json';
import { optionsObject, parseOrThrow } from '../support/parse';
import { completeRetry, retryOptions } from '../support/retry';
import { quote } from '../support/text';
import { callOnError } from '../worker/reporting';
import { finalIfTooLarge, unstorableError } from '../worker/unstorable';
import type { StepRecord } from './records';
import type { WorkflowRun } from './run';
import { failed, succeeded, type StepBehavior, type WorkflowStep } from './step';

const stepOptions = optionsObject({
  retry: retryOptions.optional(),
  timeout: timerDuration(1).optional(),
  transactional: z.boolean().optional(),
});

type StepOptions = z.output<typeof stepOptions>;
type StepFunction = (context: JobContext) => unknown;
const currentStep = new AsyncLocalStorage<{ readonly run: WorkflowRun; readonly name: string }>();

/** If the caller is inside the function of one of this run's steps, however deep, gives the name of that step. */
export function runningStep(run: WorkflowRun): string | undefined {
  const step = currentStep.getStore();
  return step?.run === run ? step.name : undefined;
}

/** The behavior of `flow.step`, which calls a function and retries it as a handler would be retried. */
export function functionStep(run: WorkflowRun, subject: string, work: StepFunction, given: unknown): StepBehavior {
  if (typeof work !== 'function') throw new ValidationError(`${subject}: it needs a function, not ${quote(work)}.`);
  const options = given === undefined ? {} : parseOrThrow(stepOptions, given, subject, ValidationError);
  return {
    kind: 'step',
    async advance(step) {
      if ((step.record.dueAt ?? 0) <= run.now) await new StepAttempt(run, step, work, options).make();
    },
    read: ({ record }) => parseJson(record.result),
  };
}

/** Calls a step's function once, and stores how the call ended. */
class StepAttempt {
  private readonly number: number;
  private attempt: Attempt | undefined;
  private overdue: OverduePart | undefined;

  constructor(
    private readonly run: WorkflowRun,
    private readonly step: WorkflowStep,
    private readonly work: StepFunction,
    private readonly options: StepOptions,
  ) {
    this.number = step.record.attempts + 1;
  }

  async make(): Promise<void> {
    const { run, step } = this;
    const { lender } = run.services;
    const completion = await (this.options.transactional ? lender.withConnection(() => this.transact()) : this.call());
    if (!completion || completion.kind === 'released' || completion.kind === 'cancelled' || run.attempt.isOver) return;
    if (completion.kind === 'returned') return this.saveResult(completion.value);
    if (completion.kind === 'snoozed') {
      step.hold = (completion.error as Snoozed).hold;
      return run.save(step, { dueAt: run.now + completion.delay });
    }
    await this.saveFailure(completion);
  }

  private async saveResult(result: unknown): Promise<void> {
    try {
      await this.run.save(this.step, this.success(result));
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      await this.saveFailure({ kind: 'threw', error: unstorableError(error) });
    }
  }

  private async saveFailure(completion: Extract<Completion, { kind: 'threw' | 'exhausted' }>): Promise<void> {
    const { run, step } = this;
    const { state, delay, error } = judge(completion, this.number, this.retry);
    this.reportFailure(completion.error, state === 'New');
    const changes = state === 'New' ? { dueAt: run.now + delay!, error: JSON.stringify(error) } : failed(error!);
    await run.save(step, { ...changes, attempts: this.number });
    if (this.overdue) this.overdue.willRunAgain = state === 'New';
  }

  private get retry(): ReturnType<typeof completeRetry> {
    return completeRetry(this.options.retry, this.run.services.settings.retry);
  }

  private success(result: unknown): Partial<StepRecord> {
    return { ...succeeded(result as string | null), attempts: this.number };
  }

  /**
   * Calls the function in a transaction, which also stores the step's success. Resolves with the completion if that is
   * still to be stored, as a failure is, and otherwise with undefined.
   */
  private async transact(): Promise<Completion | undefined> {
    const { run, step } = this;
    const { settings, outbox, connections, reporter } = run.services;
    if (run.isAborted) return undefined;
    const transaction = await outbox.store.pool.begin({ queryTimeout: settings.queryTimeout, willAcknowledge: true });
    const given = await this.call(transaction);
    let record: StepRecord | undefined;
    const write = async (): Promise<boolean> => {
      const draft = run.draft(step, this.success((given as { value: unknown }).value));
      record = draft.record;
      const [isClaimed] = await writeWhileClaimed(connections.in(transaction), [draft.fenced]).catch(finalIfTooLarge);
      return isClaimed!;
    };
    const { completion, result, hadTrouble } = await conclude(transaction, given, reporter, { write });
    if (result === 'Succeeded') {
      run.onSaved(step, record!);
      return undefined;
    }
    if (result === 'lost') {
      run.onLost();
      return undefined;
    }
    // The commit may have succeeded although no reply came, so a failure must not be written over the step. Throwing
    // ends the run, and the next run reads what was stored.
    if (hadTrouble && completion.kind === 'threw' && !completion.isFinal) {
      throw new MessagingError(
        `The connection or the server failed the transaction of the step '${step.record.name}'.`,
        { cause: completion.error },
      );
    }
    return completion;
  }

  private call(transaction?: HandlerTransaction): Promise<Completion> {
    const { run, number, options } = this;
    if (run.isAborted) return Promise.resolve({ kind: 'released' });
    // Store the workflow's buffered progress now, so that it cannot overwrite what the step is about to report.
    run.progress.flush();
    const { handlerServices, settings } = run.services;
    const { name } = this.step.record;
    const { message, plan } = run.attempt;
    const transactional = transaction !== undefined;
    const route: Route = {
      // The workflow's parameters have been through their schema already.
      definition: { ...plan.route.definition, schema: undefined } as Route['definition'],
      handlers: [
        {
          fingerprint: plan.route.handlers[0]!.fingerprint,
          transactional,
          call: (_, context) => this.callWork(context as JobContext),
        },
      ],
      recurring: [],
      transactional,
    };
    const { telemetry, onError, inherit } = settings;
    const attempt = new Attempt(
      { ...handlerServices, settings: { onError, inherit } },
      {
        route,
        input: message,
        number,
        maxAttempts: this.retry.maxAttempts,
        timeout: options.timeout,
        scheduledAt: plan.scheduledAt,
        progress: plan.progress,
        transaction: transaction?.manager,
        trace:
          telemetry?.step && (({ signal }, next) => telemetry.step!({ message, name, attempt: number, signal }, next)),
      },
    );
    this.attempt = attempt;
    run.attempts.add(attempt);
    return new Promise((resolve) => {
      attempt.start({
        onCompletion: (completion) => {
          run.attempts.delete(attempt);
          if (attempt.isOverdue) this.overdue = run.onOverdue(this.step);
          resolve(completion);
        },
        onLateReturn: () => {
          run.onLateReturn(this.step);
          this.overdue!.onReturn();
        },
      });
    });
  }

  private async callWork(context: JobContext): Promise<string | null> {
    const { run, work } = this;
    const { name } = this.step.record;
    const value = await currentStep.run({ run, name }, work, context);
    const maxBytes = run.services.settings.maxPayloadBytes;
    const bounds = {
      subject: `Bad result of the step '${name}'`,
      root: 'result',
      maxBytes,
      limitName: 'maxPayloadBytes',
    };
    try {
      return value === undefined ? null : toJson(value, bounds).text;
    } catch (error) {
      this.attempt!.isFinal = true;
      throw error;
    }
  }

  private reportFailure(error: unknown, willRetry: boolean): void {
    const { run, number } = this;
    const { services } = run;
    const { message } = run.attempt;
    const step = this.step.record.name;
    if (services.settings.onError)
      callOnError(services, this.attempt, error, { message, attempt: number, willRetry, step });
    // The log has neither the step's name nor the error's text, since both may hold the application's data.
    const line = `A step of workflow ${message.id} (${message.type}) failed attempt ${number} of ${this.retry.maxAttempts} with ${errorClass(error)}.`;
    services.reporter.log(
      'warn',
      `step ${message.type}`,
      `${line} See: typeorm-outbox show ${message.id}`,
      errorClass(error),
    );
  }
}
