import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { ConfigurationError, type Logger } from '../index';

/**
 * Returns what to show in place of a stored value, or a promise of it. `type` names the message or the job. A copy, such
 * as the payload of an event's delivery, passes through the hook under the type of its origin and then under its own.
 */
export type Redact = (
  value: unknown,
  source: {
    readonly type: string;
    readonly tenantId?: string;
    /** What the value is, unless it is a payload, parameters or metadata. */
    readonly part?: 'result' | 'progress' | 'step' | 'signal';
    /** The name of the step or the signal. */
    readonly name?: string;
  },
) => unknown;

/** The options of {@link createDashboard}. `Request` is the framework's request, if it extends Node's. */
export interface DashboardOptions<Request extends IncomingMessage = IncomingMessage> {
  /** Asked about every request. Any answer but `true`, and any error, gets 403. */
  authorize: (request: Request) => boolean | Promise<boolean>;
  /** Refuses every change. A function decides for each request, and allows changes only by answering `false`. */
  readOnly?: boolean | ((request: Request) => boolean | Promise<boolean>);
  /** Applied to each payload, schedule's parameters, result, progress, step's result and signal before it leaves the server. */
  redact?: Redact;
  /** The same for each message's metadata. */
  redactMetadata?: Redact;
  /**
   * Applied to the message and the stack of each error, its causes and its members, and to the text of progress.
   * Without it, a dashboard that has one of the hooks above shows only the names and codes of causes and members.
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
