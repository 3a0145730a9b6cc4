import type { EntityManager } from 'typeorm';
import type { MessageDefinition } from '../core/definition';
import { ConfigurationError } from '../core/errors';
import type { EnvelopeOptions, IMessageDispatcher } from '../core/queue-contract';
import { inScope } from '../core/scope';
import type { Settings } from '../core/settings';
import { envelopeOptions, Envelopes, requireKind } from '../outbox/envelope';
import { Attempt, interruptionError } from './attempt';
import { rawMessage, readPayload } from './read-message';
import type { Registry } from './registry';
import { runHandlers, type HandlerServices, type Run } from './run-handlers';
import { HandlerTransaction } from './handler-transaction';
import type { Store } from '../storage/store';

export class Dispatcher implements IMessageDispatcher {
  constructor(
    private readonly settings: Settings,
    private readonly store: Store,
    private readonly services: HandlerServices,
    private readonly registry: () => Promise<Registry>,
  ) {}

  async send(type: MessageDefinition, payload: unknown, options?: EnvelopeOptions): Promise<void> {
    requireKind(type, 'message', 'send');
    // Through the stored form, so that a handler sees exactly what it would from the queue.
    const row = await new Envelopes(type, this.settings).seal(
      `Cannot send '${type.name}'`,
      payload,
      options,
      envelopeOptions,
    );
    const route = (await this.registry()).routes.get(type.name);
    if (!route) throw new ConfigurationError(`No handler for '${type.name}' is in this host's handlers.`);
    const createdAt = Date.now();
    const raw = rawMessage({ ...row, createdAt }, row.stream, row);
    const message = { ...raw, payload: await readPayload(route, raw.payload) };
    const run = (transaction?: EntityManager): Promise<void> =>
      this.run(
        { route, message, attempt: new Attempt(), number: 1, maxAttempts: 1, scheduledAt: createdAt, transaction },
        type.timeout,
      );
    if (!route.transactional) return run();

    const transaction = await HandlerTransaction.begin(this.store, this.settings);
    try {
      await run(transaction.manager);
      await transaction.flush();
      transaction.assertLive();
      // PostgreSQL answers COMMIT with a silent rollback if the handler swallowed a failed statement. This fails aloud.
      await transaction.manager.query('SELECT 1');
      await transaction.commit();
    } finally {
      await transaction.rollBack();
    }
  }

  private async run(run: Run, timeout: number | undefined): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const timedOut = new Promise<never>((_, reject) => {
      if (timeout === undefined) return;
      timer = setTimeout(() => {
        const reason = interruptionError('timeout', timeout);
        reject(reason);
        run.attempt.abort(reason);
      }, timeout);
    });
    try {
      await Promise.race([timedOut, inScope(run.message, () => runHandlers(this.services, run))]);
    } finally {
      clearTimeout(timer);
    }
  }
}
