import { randomUUID } from 'node:crypto';
import type { EntityManager } from 'typeorm';
import type { z } from 'zod';
import { ConfigurationError, type Definition, type FailureDefinition, type Message } from '../index';
import { envelopeOptions, Envelopes, hasKind, rawMessage, routeOf, runDetached } from '../messaging/test-seam';
import type { DetachedHost, DetachedRun, Completion, Route, Snoozed } from '../messaging/test-seam';
import { createRecorder, recorderHosts, type Recorder } from './recorder';
import type { RunResult } from './run-options';
import type { batchItems, runBatchOptions } from './run-schemas';

type Envelope = Omit<z.output<typeof batchItems>[number], 'payload'>;

/** One call of a handler with no database: what `runHandler`, `runJob` and `runBatch` share. */
export class HandlerCall {
  readonly host: DetachedHost;
  readonly route: Route;
  private readonly recorder: Recorder;

  constructor(
    handler: object,
    private readonly definition: Definition | FailureDefinition,
    private readonly options: z.output<typeof runBatchOptions>,
  ) {
    this.recorder = options.recorder ?? createRecorder();
    this.host = recorderHosts.get(this.recorder)!;
    this.route = routeOf(handler, definition.name, options.resolve);
  }

  /** Makes a message as an enqueue would store it. For a failure handler, it makes the message that failed. */
  async messageOf(subject: string, payload: unknown, given: Envelope): Promise<Message> {
    const { definition, host } = this;
    const { id, eventId, entityId, userId, tenantId, correlationId, metadata } = given;
    const source = definition.kind === 'failure' ? definition.source : definition;
    // A message also fails if its schema refuses the payload, so a failure handler's payload is not checked.
    const envelopes = new Envelopes(source === definition ? source : { ...source, schema: undefined }, host.settings);
    const envelope = { entityId, userId, tenantId, correlationId, metadata };
    const row = await envelopes.build(subject, payload, envelope, envelopeOptions);
    const message = rawMessage({ ...row, id: id ?? row.id, createdAt: Date.now() }, row.stream, row);
    if (hasKind(source, 'subscription')) return { ...message, eventId: eventId ?? randomUUID() };
    if (eventId) throw new ConfigurationError(`${subject}: only a subscription takes an eventId.`);
    return message;
  }

  run(messages: Message[], ofJob?: Pick<DetachedRun, 'scheduledAt' | 'progress'>): ReturnType<typeof runDetached> {
    const { attempt: number, maxAttempts, middleware, signal } = this.options;
    const manager = (): EntityManager => {
      if (this.options.manager) return this.options.manager;
      throw new ConfigurationError('The handler read context.manager. Give the run a manager or a mock: { manager }.');
    };
    const run = { route: this.route, messages, manager, number, maxAttempts, middleware, signal };
    return runDetached(this.host, { ...run, scheduledAt: Date.now(), ...ofJob });
  }

  /** Gives the result of the call, or throws what the handler threw. */
  toResult(completion: Completion): RunResult {
    const { recorder } = this;
    if (completion.kind === 'threw') throw completion.error;
    const snooze = completion.kind === 'snoozed' ? (completion.error as Snoozed) : undefined;
    return { snoozed: snooze?.delay, hold: snooze?.hold, enqueued: recorder.enqueued, recorder };
  }
}
