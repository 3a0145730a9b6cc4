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

/**
 * Shows the getters of a context's class as its own members, so that `{ ...context }` copies them. Own getters on each
 * context would be plainer, but were measured at 2 µs of CPU time for each, against 0.06 µs for this Proxy, on Node 20
 * and 24. That is 5% of the 40 µs that a drain spends on a message.
 */
const copyable: ProxyHandler<Context> = {
  // The getters read private fields, so they must run on the context itself and not on the Proxy.
  get: (context, key) => Reflect.get(context, key) as unknown,
  ownKeys: (context) => [...new Set([...Reflect.ownKeys(context), ...MADE_ON_USE])],
  getOwnPropertyDescriptor(context, key) {
    if (!MADE_ON_USE.includes(key)) return Reflect.getOwnPropertyDescriptor(context, key);
    try {
      return { value: Reflect.get(context, key) as unknown, enumerable: true, configurable: true };
    } catch {
      // The testing kit's `manager` throws if the test gave none. A copy of the context then has no such member.
      return undefined;
    }
  },
};

/** A handler's second argument. A batch handler's and a job's have further members. */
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

/** Most members are made when they are read, since most handlers need few of them. */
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

  /**
   * JSON shows only the plain members. A manager leads to the DataSource's credentials, which must stay out of logs.
   */
  get toJSON(): () => object {
    return () => ({ ...this });
  }
}
