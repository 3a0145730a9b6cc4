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
import type { Run } from './run';
import { failed, succeeded, type Kind, type Step } from './step';

const stepOptions = optionsObject({
  retry: retryOptions.optional(),
  timeout: timerDuration(1).optional(),
  transactional: z.boolean().optional(),
});

type Options = z.output<typeof stepOptions>;
type Work = (context: JobContext) => unknown;
const current = new AsyncLocalStorage<{ readonly run: Run; readonly name: string }>();

/** The name of the step of this run whose function has led to the caller, if there is one. */
export function runningStep(run: Run): string | undefined {
  const step = current.getStore();
  return step?.run === run ? step.name : undefined;
}

export function functionKind(subject: string, work: Work, given: unknown): Kind {
  if (typeof work !== 'function') throw new ValidationError(`${subject}: it needs a function, not ${quote(work)}.`);
  const options = given === undefined ? {} : parseOrThrow(stepOptions, given, subject, ValidationError);
  return {
    kind: 'step',
    async advance(run, step) {
      if ((step.record.dueAt ?? 0) <= run.now) await new StepAttempt(run, step, work, options).make();
    },
    read: (_run, { record }) => parseJson(record.result),
  };
}

/** One call of a step's function, and the record of how it ended. */
class StepAttempt {
  private readonly number: number;
  private attempt: Attempt | undefined;
  private overdue: OverduePart | undefined;

  constructor(
    private readonly run: Run,
    private readonly step: Step,
    private readonly work: Work,
    private readonly options: Options,
  ) {
    this.number = step.record.attempts + 1;
  }

  async make(): Promise<void> {
    const { run, step } = this;
    const { lender } = run.services;
    const outcome = await (this.options.transactional ? lender.withConnection(() => this.transact()) : this.call());
    if (!outcome || outcome.kind === 'released' || outcome.kind === 'cancelled' || run.attempt.isOver) return;
    if (outcome.kind === 'returned') return this.saveResult(outcome.value);
    if (outcome.kind === 'snoozed') {
      step.hold = (outcome.error as Snoozed).hold;
      return run.save(step, { dueAt: run.now + outcome.delay });
    }
    await this.saveFailure(outcome);
  }

  private async saveResult(result: unknown): Promise<void> {
    try {
      await this.run.save(this.step, this.success(result));
    } catch (error) {
      if (!isTooLarge(error)) throw error;
      await this.saveFailure({ kind: 'threw', error: unstorableError(error) });
    }
  }

  private async saveFailure(outcome: Extract<Completion, { kind: 'threw' | 'exhausted' }>): Promise<void> {
    const { run, step } = this;
    const { state, delay, error } = judge(outcome, this.number, this.retry);
    this.reportFailure(outcome.error, state === 'New');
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

  /** Resolves with the outcome that is left to record, if one is. */
  private async transact(): Promise<Completion | undefined> {
    const { run, step } = this;
    const { settings, outbox, connections, reporter } = run.services;
    if (run.isCalledOff) return undefined;
    const transaction = await outbox.store.pool.begin({ queryTimeout: settings.queryTimeout, willAcknowledge: true });
    const given = await this.call(transaction);
    let record: StepRecord | undefined;
    const write = async (): Promise<boolean> => {
      const draft = run.draft(step, this.success((given as { value: unknown }).value));
      record = draft.record;
      return (await writeWhileClaimed(connections.in(transaction), [draft.fenced]).catch(finalIfTooLarge))[0]!;
    };
    const { completion: outcome, result, hadTrouble } = await conclude(transaction, given, reporter, { write });
    if (result === 'Succeeded') return void run.onSaved(step, record!);
    if (result === 'lost') return void run.onLost();
    // The commit may have gone through unanswered, so no failure may be written over it.
    if (hadTrouble && outcome.kind === 'threw' && !outcome.isFinal) {
      throw new MessagingError(
        `The connection or the server failed the transaction of the step '${step.record.name}'.`,
        { cause: outcome.error },
      );
    }
    return outcome;
  }

  private call(transaction?: HandlerTransaction): Promise<Completion> {
    const { run, number, options } = this;
    if (run.isCalledOff) return Promise.resolve({ kind: 'released' });
    // What the step reports comes after it.
    run.progress.release();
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
    const attempt = (this.attempt = new Attempt(
      { ...handlerServices, settings: { onError, inherit } },
      {
        ...{ route, input: message, number, maxAttempts: this.retry.maxAttempts, timeout: options.timeout },
        ...{ scheduledAt: plan.scheduledAt, progress: plan.progress, transaction: transaction?.manager },
        trace:
          telemetry?.step && (({ signal }, next) => telemetry.step!({ message, name, attempt: number, signal }, next)),
      },
    ));
    run.attempts.add(attempt);
    return new Promise((resolve) => {
      attempt.start({
        onCompletion: (outcome) => {
          run.attempts.delete(attempt);
          if (attempt.isOverdue) this.overdue = run.onOverdue(this.step);
          resolve(outcome);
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
    const value = await current.run({ run, name }, work, context);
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
    // A step's name may hold the application's data, and an error's text may quote it.
    const line = `A step of workflow ${message.id} (${message.type}) failed attempt ${number} of ${this.retry.maxAttempts} with ${errorClass(error)}.`;
    services.reporter.log(
      'warn',
      `step ${message.type}`,
      `${line} See: typeorm-outbox show ${message.id}`,
      errorClass(error),
    );
  }
}
