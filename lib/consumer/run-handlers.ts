import type { EntityManager } from 'typeorm';
import { MessagingError } from '../core/errors';
import type { HandlerContext, JobContext } from '../core/handler-contract';
import type { IJobScheduler } from '../core/job-contract';
import type { Message } from '../core/message';
import type { IMessageQueue } from '../core/queue-contract';
import type { Scope } from '../core/scope';
import type { Settings } from '../core/settings';
import type { TransactionScope } from '../outbox/writer';
import type { Attempt } from './attempt';
import type { Route } from './registry';

/** What handlers are given to write with. */
export interface HandlerServices {
  readonly settings: Pick<Settings, 'middleware'>;
  manager(): EntityManager;
  queue(scope: TransactionScope, inherited: Scope): IMessageQueue;
  jobs(scope: TransactionScope, inherited: Scope): IJobScheduler;
}

/** One attempt at one message. */
export interface Run {
  readonly route: Route;
  readonly message: Message;
  readonly attempt: Attempt;
  readonly number: number;
  readonly maxAttempts: number;
  readonly scheduledAt: number;
  /** The manager of the run's transaction, if the route has one. */
  readonly transaction: EntityManager | undefined;
}

/** Runs the handlers of a message in order, inside the application's middleware. */
export function runHandlers(services: HandlerServices, run: Run): Promise<void> {
  const context = createContext(services, run, run.transaction);
  const { middleware } = services.settings;
  if (!middleware) return runSteps(services, run, context);
  return (async (): Promise<void> => {
    let steps: Promise<void> | undefined;
    await middleware(run.message, context, () => {
      steps = runSteps(services, run, context);
      steps.catch(() => undefined);
      return steps;
    });
    if (!steps) throw new MessagingError('The middleware returned without calling next().');
    // Awaited here too: a middleware that forgets to, or that swallows the error, must not acknowledge the message.
    await steps;
  })();
}

async function runSteps(services: HandlerServices, run: Run, context: HandlerContext): Promise<void> {
  const { route, message, attempt, transaction } = run;
  const input = route.definition.kind === 'message' ? message : message.payload;
  for (const step of route.steps) {
    if (attempt.abortReason) throw attempt.abortReason;
    await step.call(input, transaction && !step.transactional ? createContext(services, run) : context, message);
    if (attempt.snoozed) throw attempt.snoozed;
  }
}

function createContext(services: HandlerServices, run: Run, transaction?: EntityManager): HandlerContext {
  const context = new Context(services, run, transaction);
  if (run.route.definition.kind !== 'job') return context;
  const { id, type, tenantId, correlationId } = run.message;
  const job: Omit<JobContext, keyof HandlerContext> = {
    jobId: id,
    jobType: type,
    scheduledAt: new Date(run.scheduledAt),
    tenantId,
    correlationId,
  };
  return Object.assign(context, job);
}

/** Its members are made on use, since most handlers need few of them. */
class Context implements HandlerContext {
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly #services: HandlerServices;
  readonly #run: Run;
  readonly #transaction: EntityManager | undefined;

  constructor(services: HandlerServices, run: Run, transaction: EntityManager | undefined) {
    this.attempt = run.number;
    this.maxAttempts = run.maxAttempts;
    this.#services = services;
    this.#run = run;
    this.#transaction = transaction;
  }

  get signal(): AbortSignal {
    return this.#run.attempt.signal;
  }

  get manager(): EntityManager {
    return this.#transaction ?? this.#services.manager();
  }

  get queue(): IMessageQueue {
    return this.#services.queue(this.#transaction ?? 'autocommit', this.#run.message);
  }

  get jobs(): IJobScheduler {
    return this.#services.jobs(this.#transaction ?? 'autocommit', this.#run.message);
  }

  get snooze(): HandlerContext['snooze'] {
    return (duration) => this.#run.attempt.snooze(duration);
  }
}
