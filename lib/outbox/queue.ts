import { types } from 'node:util';
import type { MessageDefinition } from '../core/definition';
import { ValidationError } from '../core/errors';
import { toMessageId } from '../core/fields';
import type { TraceCarrier } from '../core/handler-contract';
import type { CancelResult } from '../core/message';
import type { Eventually } from '../core/payload';
import type { EnqueueItem, EnqueueOptions, IMessageQueue } from '../core/queue-contract';
import type { Scope } from '../core/scope';
import { quote } from '../core/text';
import type { NewMessage } from '../storage/records';
import { CANCEL_SIGNAL } from '../storage/store';
import { Envelopes, requireKind, type EnvelopeRules } from './envelope';
import { addExtras } from './extras';
import type { Writer } from './writer';

export class ScopedQueue implements IMessageQueue {
  constructor(
    private readonly writer: Writer,
    private readonly inherited?: Scope,
  ) {}

  async enqueue(type: MessageDefinition, payload: unknown, options?: EnqueueOptions): Promise<string> {
    const message = sealOne(type, payload, options, this.writer.outbox.settings, this.inherited);
    return (await writeMessages(this.writer, [message]))[0]!;
  }

  async enqueueMany(type: MessageDefinition, items: readonly EnqueueItem<unknown>[]): Promise<string[]> {
    return writeMessages(this.writer, sealMany(type, items, this.writer.outbox.settings, this.inherited));
  }

  cancel(id: string): Promise<CancelResult> {
    return cancelMessage(this.writer, id);
  }
}

function sealOne(
  type: MessageDefinition,
  payload: unknown,
  options: EnqueueOptions | undefined,
  rules: EnvelopeRules,
  inherited?: Scope,
): Eventually<NewMessage> {
  requireKind(type, 'message', 'enqueue');
  return new Envelopes(type, rules, inherited).seal(`Cannot enqueue '${type.name}'`, payload, options);
}

function sealMany(
  type: MessageDefinition,
  items: readonly EnqueueItem<unknown>[],
  rules: EnvelopeRules,
  inherited?: Scope,
): Eventually<NewMessage>[] {
  requireKind(type, 'message', 'enqueueMany');
  if (!Array.isArray(items)) throw new ValidationError('enqueueMany takes an array of { payload, ...options }.');
  const envelopes = new Envelopes(type, rules, inherited);
  return Array.from(items, (item: EnqueueItem<unknown>, index) => {
    const subject = `Cannot enqueue item ${index} of '${type.name}'`;
    if (typeof item !== 'object' || item === null) {
      throw new ValidationError(`${subject}: each item must be { payload, ...options }`);
    }
    const { payload, ...options } = item;
    const message = envelopes.seal(subject, payload, Object.keys(options).length > 0 ? options : undefined);
    // If a later item is refused, nobody awaits this one.
    if (types.isPromise(message)) message.catch(() => undefined);
    return message;
  });
}

/** Writes messages in the order of the calls, even while an asynchronous schema is still looking at some. */
export function writeMessages(writer: Writer, sealed: Eventually<NewMessage>[]): Promise<string[]> {
  const { store, settings } = writer.outbox;
  const ready = sealed.some(types.isPromise)
    ? Promise.all(sealed.map((message) => Promise.resolve(message)))
    : (sealed as NewMessage[]);
  if (types.isPromise(ready)) ready.catch(() => undefined);
  return writer.write(async (session, signals) => {
    const messages = await ready;
    if (messages.length === 0) return [];
    for (const { stream, delay } of messages) if (delay === 0) signals.add(stream);
    const write = (trace?: TraceCarrier): Promise<string[]> =>
      store.enqueue(session, trace ? messages.map((message) => addExtras(message, { trace })) : messages);
    if (!settings.telemetry) return write();
    const streams = [...new Set(messages.map(({ stream }) => stream))];
    return settings.telemetry.enqueue({ type: messages[0]!.type, streams, count: messages.length }, write);
  });
}

export async function cancelMessage(writer: Writer, id: string): Promise<CancelResult> {
  if (typeof id !== 'string') throw new ValidationError(`cancel takes the id of a message, not ${quote(id)}.`);
  const messageId = toMessageId(id);
  return writer.write(async (session, signals) => {
    const result = messageId ? await writer.outbox.store.cancel(session, messageId) : 'unknown';
    if (result === 'requested') signals.add(CANCEL_SIGNAL);
    return result;
  });
}
