import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { ConfigurationError, type Logger } from '../index';

/**
 * Returns what to show in place of a stored value, or a promise of that. `type` names the message or the job. If the
 * value is a copy, as a subscriber's payload is of its event's, the hook is called first with the type of the original,
 * and then on its own result with the type of the copy.
 */
export type Redact = (
  value: unknown,
  source: {
    readonly type: string;
    readonly tenantId?: string;
    /** What the value is. It is undefined for a payload, a schedule's parameters and metadata. */
    readonly part?: 'result' | 'progress' | 'step' | 'signal';
    /** The name of the step or the signal. */
    readonly name?: string;
  },
) => unknown;

/** The options of {@link createDashboard}. `Request` is the framework's request, if it extends Node's. */
export interface DashboardOptions<Request extends IncomingMessage = IncomingMessage> {
  /** Decides whether a request may use the dashboard. Any answer but `true`, and any error, gets the status 403. */
  authorize: (request: Request) => boolean | Promise<boolean>;
  /**
   * Refuses every change. A function decides for each request, and allows changes only by answering `false`. Default:
   * false.
   */
  readOnly?: boolean | ((request: Request) => boolean | Promise<boolean>);
  /**
   * Hides sensitive data before it leaves the server. It is applied to payloads, schedules' parameters, jobs' results
   * and progress, steps' results and signals.
   *
   * @example
   * ```ts
   * const redact: Redact = (value, { type }) => (type.startsWith('payment.') ? '[hidden]' : value);
   * await serveDashboard(messaging, { redact });
   * ```
   */
  redact?: Redact;
  /** Does what `redact` does, for each message's metadata. */
  redactMetadata?: Redact;
  /**
   * Hides sensitive text in the message and the stack of each error, of its causes and of an `AggregateError`'s
   * members, and in the text of progress. A dashboard that has `redact` or `redactMetadata` but not this hook shows
   * only the names and codes of causes and members.
   */
  redactError?: (text: string, source: Parameters<Redact>[1]) => string | Promise<string>;
  /** Shown in the header and on the tab, to tell one system from another. Default: `'Outbox'`. */
  title?: string;
  /** Gets the errors of the hooks above and of the database. Default: the console. */
  logger?: Logger;
}

const callback = z.custom((value) => typeof value === 'function', 'must be a function');

const schema = z.strictObject({
  authorize: z.custom(
    (value) => typeof value === 'function',
    'is required: a function that takes the request and returns true for those who may see and change messages',
  ),
  readOnly: z.union([z.boolean(), callback], 'must be a boolean or a function').optional(),
  redact: callback.optional(),
  redactMetadata: callback.optional(),
  redactError: callback.optional(),
  title: z.string().min(1).optional(),
  logger: z.custom((value) => typeof Object(value).error === 'function', 'must have the method error').optional(),
});

export function checkOptions(options: unknown): void {
  const { error } = schema.safeParse(options ?? { authorize: undefined });
  if (error) throw new ConfigurationError(`createDashboard: ${describeIssues(error)}`);
}

export function describeIssues(error: z.ZodError): string {
  return error.issues.map(({ path, message }) => [path.join('.'), message].filter(Boolean).join(': ')).join('; ');
}
