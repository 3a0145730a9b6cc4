import type { MessageDefinition } from '../contracts/definition';
import { ConfigurationError } from '../contracts/errors';
import type { EnvelopeOptions, IMessageDispatcher } from '../contracts/queue';
import { envelopeOptions, Envelopes, requireKind } from '../enqueue/envelope';
import type { Outbox } from '../enqueue/writer';
import type { Reporter } from '../support/reporter';
import { Attempt, type HandlerServices } from './attempt';
import { rawMessage } from './read-message';
import type { Registry } from './registry';
import { conclude } from './transaction';

/** Runs a message's handlers once in this process, with no row in the database and no retry. */
export class Dispatcher implements IMessageDispatcher {
  constructor(
    private readonly outbox: Outbox,
    private readonly reporter: Reporter,
    private readonly services: HandlerServices,
    private readonly registry: () => Promise<Registry>,
  ) {}

  async send(type: MessageDefinition, payload: unknown, options?: EnvelopeOptions): Promise<void> {
    const { settings, store } = this.outbox;
    requireKind(type, 'message', 'send');
    // The payload goes through its stored form, so that a handler sees exactly what it would from the queue.
    const row = await new Envelopes(type, settings).build(
      `Cannot send '${type.name}'`,
      payload,
      options,
      envelopeOptions,
    );
    const route = (await this.registry()).routes.get(type.name);
    if (!route) throw new ConfigurationError(`No handler for '${type.name}' is in this host's handlers.`);
    const createdAt = Date.now();
    const input = rawMessage({ ...row, createdAt }, row.stream, row);
    const transaction = route.transactional
      ? await store.pool.begin({ queryTimeout: settings.queryTimeout, willAcknowledge: false })
      : undefined;
    const attempt = new Attempt(this.services, {
      route,
      input: route.batch ? [input] : input,
      number: 1,
      maxAttempts: 1,
      scheduledAt: createdAt,
      timeout: type.timeout,
      transaction: transaction?.manager,
    });
    let completion = await attempt.run();
    if (transaction) ({ completion } = await conclude(transaction, completion, this.reporter));
    completion = attempt.completionOf(input.id, completion);
    if ('error' in completion) throw completion.error;
  }
}
