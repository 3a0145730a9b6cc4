import { randomUUID } from 'node:crypto';
import { ConfigurationError } from '../index';
import type {
  Definition,
  FailureDefinition,
  JobDefinition,
  MessageDefinition,
  SubscriptionDefinition,
  Delivery,
  IBatchHandler,
  IJob,
  IMessageHandler,
  Message,
  MessageFailed,
  Progress,
} from '../index';
import { describeError, parseOrThrow, storedResult } from '../messaging/test-seam';
import { HandlerCall } from './handler-call';
import type {
  HandlerUnderTest,
  RunFailureOptions,
  RunJobOptions,
  RunJobResult,
  RunOptions,
  RunResult,
} from './run-options';
import { runOptions } from './run-schemas';
import { typeName } from './type-name';

/** Runs a subscription's handler once, with no database, for an event with this payload. */
export function runHandler<T, Input>(
  handler: HandlerUnderTest<IMessageHandler<Delivery<NoInfer<T>>> | IBatchHandler<Delivery<NoInfer<T>>>>,
  type: SubscriptionDefinition<T, Input>,
  payload: NoInfer<Input>,
  options?: RunOptions,
): Promise<RunResult>;
/**
 * Runs one handler once, with no database. The payload goes through JSON and its schema, as in production. What the
 * handler enqueues is recorded. Rejects with what the handler throws.
 *
 * @example
 * ```ts
 * const { enqueued } = await runHandler(ConfirmOrder, OrderPlaced, { orderId: 7 });
 * expect(enqueued(SendInvoice)).toHaveLength(1);
 * ```
 */
export function runHandler<T, Input>(
  handler: HandlerUnderTest<IMessageHandler<Message<NoInfer<T>>> | IBatchHandler<Message<NoInfer<T>>>>,
  type: MessageDefinition<T, Input>,
  payload: NoInfer<Input>,
  options?: RunOptions,
): Promise<RunResult>;
/** Runs a failure handler once, for a message that had this payload. */
export function runHandler<T>(
  handler: HandlerUnderTest<IMessageHandler<MessageFailed<NoInfer<T>>>>,
  type: FailureDefinition<T>,
  payload: unknown,
  options?: RunFailureOptions,
): Promise<RunResult>;
export function runHandler(
  handler: object,
  type: MessageDefinition | SubscriptionDefinition | FailureDefinition,
  payload: unknown,
  options?: RunOptions,
): Promise<RunResult> {
  return run(handler, type, payload, options);
}

/**
 * Runs one job once, as {@link runHandler} runs a handler. Its continuation does not run. A workflow is refused.
 *
 * @example
 * ```ts
 * const sendInvoice = job(SendInvoice, ({ orderId }) => `invoice-${orderId}.pdf`);
 * const { result } = await runJob(sendInvoice, SendInvoice, { orderId: 7 });
 * ```
 */
export function runJob<T, Input, Result = unknown>(
  implementation: HandlerUnderTest<IJob<NoInfer<T>>>,
  job: JobDefinition<T, Input, Result>,
  ...[params, options]: undefined extends Input
    ? [params?: NoInfer<Input>, options?: RunJobOptions]
    : [params: NoInfer<Input>, options?: RunJobOptions]
): Promise<RunJobResult<Result>> {
  return run(implementation, job, params, options) as Promise<RunJobResult<Result>>;
}

async function run(
  handler: object,
  definition: Definition | FailureDefinition,
  payload: unknown,
  given: RunOptions = {},
): Promise<RunResult> {
  const subject = `Cannot run '${typeName(definition)}'`;
  const job = definition.kind === 'job' ? (definition as JobDefinition) : undefined;
  if (job?.isWorkflow) {
    throw new ConfigurationError(
      `${subject} with no database: it is a workflow, whose steps are stored. Schedule it on a host, and run it with ` +
        'drain() or advance() of createTestKit().',
    );
  }
  const options = parseOrThrow(runOptions, given, subject);
  const call = new HandlerCall(handler, definition, options);
  let message = await call.messageOf(subject, payload, options);
  if (definition.kind === 'failure') {
    const error = describeError(options.error ?? new Error('The handler failed.'));
    const failure: MessageFailed = { message, error, attempts: options.attempts };
    const { name: type, stream } = definition;
    message = { ...message, id: randomUUID(), type, stream, metadata: {}, payload: failure };
  }

  const progress: Progress[] = [];
  const { ofEach } = await call.run([message], {
    scheduledAt: options.scheduledAt ? Date.parse(options.scheduledAt) : message.createdAt.getTime(),
    progress: async (report) => void progress.push({ ...progress.at(-1), ...report }),
  });
  const outcome = ofEach[0]!;
  const common = call.toResult(outcome);
  if (!job) return common;
  const result = outcome.kind === 'returned' ? await storedResult(call.host, job, outcome.value) : undefined;
  const ofJob: RunJobResult = { ...common, result, progress };
  return ofJob;
}
