import { types } from 'node:util';
import type { Definition, EventDefinition, MessageDefinition } from '../contracts/definition';
import { ValidationError } from '../contracts/errors';
import type { TraceCarrier } from '../contracts/handler';
import type { CancelResult } from '../contracts/message';
import type { CancelAllResult, CancelFilter, EnqueueItem, EnqueueOptions, IMessageQueue } from '../contracts/queue';
import type { Session } from '../storage/connection';
import type { Notification } from '../storage/notifications';
import type { NewMessage } from '../storage/records';
import type { Store } from '../storage/store';
import type { Eventually } from '../support/payload';
import type { Scope } from '../support/scope';
import { cancelMatching, cancelMessage, toMatching } from './cancel';
import { kindOf } from './define-message';
import { Envelopes, requireKind } from './envelope';
import { addExtras } from './extras';
import type { Outbox, Writer } from './writer';

type Verb = 'enqueue' | 'publish';
type Enqueueable = Definition | EventDefinition;

/** What `messaging.queue()` and `context.queue` give. It checks each message, and writes it through its writer. */
export class ScopedQueue implements IMessageQueue {
  constructor(
    protected readonly writer: Writer,
    protected readonly inherited?: Scope,
  ) {}

  async enqueue(type: MessageDefinition, payload: unknown, options?: EnqueueOptions): Promise<string> {
    requireKind(type, 'message', 'enqueue');
    return (await writeMessages(this.writer, [this.buildOne('enqueue', type, payload, options)]))[0]!;
  }

  async enqueueMany(type: MessageDefinition, items: readonly EnqueueItem<unknown>[]): Promise<string[]> {
    requireKind(type, 'message', 'enqueueMany');
    return writeMessages(this.writer, this.buildMany('enqueue', type, items));
  }

  cancel(id: string): Promise<CancelResult> {
    return cancelMessage(this.writer, id);
  }

  async cancelAll(filter: CancelFilter): Promise<CancelAllResult> {
    return cancelMatching(this.writer, toMatching(filter, this.inherited));
  }

  protected buildOne(
    verb: Verb,
    type: Enqueueable,
    payload: unknown,
    options?: EnqueueOptions,
  ): Eventually<NewMessage> {
    return this.envelopesOf(verb, type).build(`Cannot ${verb} '${type.name}'`, payload, options);
  }

  protected buildMany(verb: Verb, type: Enqueueable, items: readonly EnqueueItem<unknown>[]): Eventually<NewMessage>[] {
    if (!Array.isArray(items)) throw new ValidationError(`${verb}Many takes an array of { payload, ...options }.`);
    const envelopes = this.envelopesOf(verb, type);
    return Array.from(items, (item: EnqueueItem<unknown>, index) => {
      const subject = `Cannot ${verb} item ${index} of '${type.name}'`;
      if (typeof item !== 'object' || item === null) {
        throw new ValidationError(`${subject}: each item must be { payload, ...options }`);
      }
      const { payload, ...options } = item;
      const message = envelopes.build(subject, payload, Object.keys(options).length > 0 ? options : undefined);
      // If a later item is refused, nobody awaits this item, and its rejection would end the process.
      if (types.isPromise(message)) message.catch(() => undefined);
      return message;
    });
  }

  private envelopesOf(verb: Verb, type: Enqueueable): Envelopes {
    requireOwnName(this.writer.outbox, verb, type);
    return new Envelopes(type, this.writer.outbox.settings, this.inherited);
  }
}

/**
 * Refuses an event under a name that this host handles as a message or a job, and the reverse. What was written would
 * never reach that handler.
 */
export function requireOwnName(outbox: Outbox, verb: string, type: Enqueueable): void {
  const other = kindOf(outbox.handled?.(type.name));
  if (other === undefined || other === type.kind) return;
  if (type.kind !== 'event' && other !== 'event' && other !== 'subscription') return;
  throw new ValidationError(
    `Cannot ${verb} '${type.name}': this host's handlers know that name as ${other === 'event' ? 'an' : 'a'} ${other}. Rename one.`,
  );
}

/** Stores messages, adds the streams that have work to `notifications`, and resolves with the ids. */
export type Save = (
  store: Store,
  session: Session,
  messages: NewMessage[],
  notifications: Set<Notification>,
) => Promise<string[]>;

const enqueue: Save = (store, session, messages, notifications) => {
  for (const { stream, delay } of messages) if (delay === 0) notifications.add(stream);
  return store.enqueue(session, messages);
};

/** Writes messages in the order of the calls, even while an asynchronous schema is still checking some of them. */
export function writeMessages(writer: Writer, built: Eventually<NewMessage>[], save = enqueue): Promise<string[]> {
  const { store, settings } = writer.outbox;
  const ready = built.some(types.isPromise)
    ? Promise.all(built.map((message) => Promise.resolve(message)))
    : (built as NewMessage[]);
  // The write awaits this only after the transaction's earlier writes, and a rejection until then would be unhandled.
  if (types.isPromise(ready)) ready.catch(() => undefined);
  return writer.write(async (session, notifications) => {
    const messages = await ready;
    if (messages.length === 0) return [];
    const write = (trace?: TraceCarrier): Promise<string[]> =>
      save(store, session, trace ? messages.map((message) => addExtras(message, { trace })) : messages, notifications);
    if (!settings.telemetry) return write();
    const streams = [...new Set(messages.map(({ stream }) => stream))];
    return settings.telemetry.enqueue({ type: messages[0]!.type, streams, count: messages.length }, write);
  });
}
