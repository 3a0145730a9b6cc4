import type { BatchContext, HandlerContext, JobContext, Progress } from '../contracts/handler';
import type { JobScheduler } from '../contracts/jobs';
import type { Message } from '../contracts/message';
import type { MessageQueue } from '../contracts/queue';
import type { TransactionScope } from '../contracts/transaction-scope';
import type { Scope } from '../support/scope';
import { checkProgress } from './progress';
import type { Route } from './registry';

/** What handlers are given to write with. */
export interface Writers {
  manager(): HandlerContext['manager'];
  queue(scope: TransactionScope, inherited: Scope): MessageQueue;
  jobs(scope: TransactionScope, inherited: Scope): JobScheduler;
}

/** What a context shows of its attempt. */
export interface AttemptView extends Pick<BatchContext, 'signal' | 'snooze' | 'fail'> {
  readonly message: Message;
  readonly scope: Scope;
  readonly plan: {
    readonly route: Pick<Route, 'definition' | 'batch'>;
    readonly number: number;
    readonly maxAttempts: number;
    readonly scheduledAt: number;
    readonly progress?: (progress: Progress) => Promise<void>;
  };
}

const MADE_ON_USE: (string | symbol)[] = ['signal', 'manager', 'queue', 'jobs', 'snooze'];

/** Shows the getters as own members, which `{ ...context }` copies. Defining them on each context would cost more. */
const copyable: ProxyHandler<Context> = {
  get: (context, key) => Reflect.get(context, key) as unknown,
  ownKeys: (context) => [...new Set([...Reflect.ownKeys(context), ...MADE_ON_USE])],
  getOwnPropertyDescriptor(context, key) {
    if (!MADE_ON_USE.includes(key)) return Reflect.getOwnPropertyDescriptor(context, key);
    try {
      return { value: Reflect.get(context, key) as unknown, enumerable: true, configurable: true };
    } catch {
      // A unit test that gave no manager.
      return undefined;
    }
  },
};

export function createContext(
  writers: Writers,
  attempt: AttemptView,
  transaction: HandlerContext['manager'] | undefined,
): HandlerContext {
  const context = new Context(writers, attempt, transaction);
  const { route, progress } = attempt.plan;
  if (route.batch) {
    const fail: BatchContext['fail'] = (message, error) => attempt.fail(message, error);
    Object.assign(context, { fail });
  } else if (route.definition.kind === 'job') {
    const { id, type, tenantId, correlationId } = attempt.message;
    const scheduledAt = new Date(attempt.plan.scheduledAt);
    const job: Omit<JobContext, keyof HandlerContext> = {
      jobId: id,
      jobType: type,
      scheduledAt,
      tenantId,
      correlationId,
      async progress(given) {
        const checked = checkProgress(given);
        await progress?.(checked);
      },
    };
    Object.assign(context, job);
  }
  return new Proxy(context, copyable);
}

/** Its members are made on use, since most handlers need few of them. */
class Context implements HandlerContext {
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly #writers: Writers;
  readonly #attempt: AttemptView;
  readonly #transaction: HandlerContext['manager'] | undefined;

  constructor(writers: Writers, attempt: AttemptView, transaction: HandlerContext['manager'] | undefined) {
    this.attempt = attempt.plan.number;
    this.maxAttempts = attempt.plan.maxAttempts;
    this.#writers = writers;
    this.#attempt = attempt;
    this.#transaction = transaction;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get manager(): HandlerContext['manager'] {
    return this.#transaction ?? this.#writers.manager();
  }

  get queue(): MessageQueue {
    return this.#writers.queue(this.#transaction ?? 'autocommit', this.#attempt.scope);
  }

  get jobs(): JobScheduler {
    return this.#writers.jobs(this.#transaction ?? 'autocommit', this.#attempt.scope);
  }

  get snooze(): HandlerContext['snooze'] {
    return (duration, options) => this.#attempt.snooze(duration, options);
  }

  /** The plain members alone. A manager leads to the DataSource's credentials, which must stay out of logs. */
  get toJSON(): () => object {
    return () => ({ ...this });
  }
}
