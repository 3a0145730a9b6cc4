import { randomUUID } from 'node:crypto';
import type { EntityManager } from 'typeorm';
import { ConfigurationError } from '../index';
import type { Definition, FailureDefinition, JobDefinition, MessageDefinition } from '../index';
import type { IJob, IMessageHandler, Message, MessageFailed } from '../index';
import {
  describeError,
  envelopeOptions,
  Envelopes,
  parseOrThrow,
  rawMessage,
  runDetached,
} from '../messaging/test-seam';
import { createRecorder, recorderHosts } from './recorder';
import { runOptions } from './run-options';
import type { HandlerUnderTest, RunFailureOptions, RunJobOptions, RunOptions, RunResult } from './run-options';
import { typeName } from './type-name';

/** Runs one handler once, with no database. The payload takes its real path. Rejects with what the handler throws. */
export function runHandler<T, Input>(
  handler: HandlerUnderTest<IMessageHandler<Message<NoInfer<T>>>>,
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
  type: MessageDefinition | FailureDefinition,
  payload: unknown,
  options?: RunOptions,
): Promise<RunResult> {
  return run(handler, type, payload, options);
}

/** Runs one job once, as {@link runHandler} runs a handler. Its continuation does not run. */
export function runJob<T, Input>(
  implementation: HandlerUnderTest<IJob<NoInfer<T>>>,
  job: JobDefinition<T, Input>,
  ...[params, options]: undefined extends Input
    ? [params?: NoInfer<Input>, options?: RunJobOptions]
    : [params: NoInfer<Input>, options?: RunJobOptions]
): Promise<RunResult> {
  return run(implementation, job, params, options);
}

async function run(
  handler: object,
  definition: Definition | FailureDefinition,
  payload: unknown,
  given: RunOptions = {},
): Promise<RunResult> {
  const subject = `Cannot run '${typeName(definition)}'`;
  const options = parseOrThrow(runOptions, given, subject);
  const { entityId, userId, tenantId, correlationId, metadata, recorder = createRecorder() } = options;
  const host = recorderHosts.get(recorder)!;

  const source = definition.kind === 'failure' ? definition.source : definition;
  // A payload that its schema refuses is a failure too, so a failure handler may be given one.
  const envelopes = new Envelopes(source === definition ? source : { ...source, schema: undefined }, host.settings);
  const envelope = { entityId, userId, tenantId, correlationId, metadata };
  const row = await envelopes.seal(subject, payload, envelope, envelopeOptions);
  const createdAt = Date.now();
  let message = rawMessage({ ...row, id: options.id ?? row.id, createdAt }, row.stream, row);
  if (definition.kind === 'failure') {
    const error = describeError(options.error ?? new Error('The handler failed.'));
    const failure: MessageFailed = { message, error, attempts: options.attempts };
    const { name: type, stream } = definition;
    message = { ...message, id: randomUUID(), type, stream, metadata: {}, payload: failure };
  }

  const manager = (): EntityManager => {
    if (options.manager) return options.manager;
    throw new ConfigurationError('The handler read context.manager. Give the run a manager or a mock: { manager }.');
  };
  const snoozed = await runDetached(host, {
    handler,
    definition,
    message,
    manager,
    number: options.attempt,
    maxAttempts: options.maxAttempts,
    scheduledAt: options.scheduledAt ? Date.parse(options.scheduledAt) : createdAt,
    resolve: options.resolve,
    middleware: options.middleware,
    signal: options.signal,
  });
  return { snoozed, enqueued: recorder.enqueued, recorder };
}
