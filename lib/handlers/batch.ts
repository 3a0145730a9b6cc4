import { ValidationError } from '../contracts/errors';
import type { Message } from '../contracts/message';
import type { Completion } from '../lifecycle/verdict';
import { quote } from '../support/text';
import { readInPlace } from './read-message';
import type { Route } from './registry';

/** The messages of one call of a batch handler, and those of them that fail by themselves. */
export class Batch {
  readonly messages: ReadonlyMap<string, Message>;
  /** The messages whose payloads could be parsed. The handler gets only these. */
  readonly readable: Message[] = [];
  private readonly failures = new Map<string, unknown>();
  private state: 'open' | 'abandoned' | 'closed' = 'open';

  constructor(
    private readonly route: Route,
    messages: readonly Message[],
  ) {
    this.messages = new Map(messages.map((message) => [message.id, message]));
  }

  /**
   * The message that stands for the batch and gives it its scope: the first, without the fields that others may not
   * share.
   */
  representative(): Message {
    const first = this.readable[0] ?? this.messages.values().next().value!;
    const tenantId = this.route.batch?.acrossTenants ? undefined : first.tenantId;
    return { ...first, tenantId, correlationId: undefined };
  }

  /** Parses each payload. A message that cannot be read fails by itself, and the others go on. */
  async read(damage: ReadonlyMap<string, Error> | undefined): Promise<void> {
    for (const message of this.messages.values()) {
      try {
        const read = readInPlace(this.route, message, damage?.get(message.id));
        if (read) await read;
        this.readable.push(message);
      } catch (error) {
        this.failures.set(message.id, error);
      }
    }
  }

  fail(message: Pick<Message, 'id'>, error: unknown): void {
    const id = (message as Partial<Message> | undefined)?.id;
    if (this.state === 'closed') {
      throw new ValidationError(`Cannot fail the message ${quote(id)}: the call of its batch has ended.`);
    }
    if (id === undefined || !this.messages.has(id)) {
      throw new ValidationError(`Cannot fail the message ${quote(id)}: it is not in this batch.`);
    }
    if (this.state === 'open' && !this.failures.has(id)) this.failures.set(id, error);
  }

  /**
   * The attempt has ended while the handler runs, as after a timeout. Failures that it reports from now on are ignored.
   */
  abandon(): void {
    if (this.state === 'open') this.state = 'abandoned';
  }

  /** The handler has returned. */
  close(): void {
    this.state = 'closed';
  }

  /**
   * One message's completion, given that of the whole call. In a batch that was released or cancelled no message counts as
   * failed, since the interruption may be what caused its failure.
   */
  completionOf(id: string, ofAll: Completion): Completion {
    if (this.failures.has(id) && ofAll.kind !== 'released' && ofAll.kind !== 'cancelled')
      return { kind: 'threw', error: this.failures.get(id), isFinal: ofAll.kind === 'threw' && ofAll.isFinal };
    return ofAll.kind === 'threw' ? { ...ofAll, isShared: this.readable.length > 1 } : ofAll;
  }
}
