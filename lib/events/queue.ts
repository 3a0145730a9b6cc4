import type { EventDefinition } from '../contracts/definition';
import type { CancelResult } from '../contracts/message';
import type { CancelAllResult, CancelFilter, MessageQueue, PublishItem, PublishOptions } from '../contracts/queue';
import { toMatching, writeCancel } from '../enqueue/cancel';
import { requireKind } from '../enqueue/envelope';
import { ScopedQueue, writeMessages, type Save } from '../enqueue/queue';
import type { Writer } from '../enqueue/writer';
import { atomically } from '../storage/connection';
import { toMessageId } from '../support/fields';
import { cancelAllWithEvents, cancelEvent } from './cancel';

const publish: Save = async (store, session, events, notifications) => {
  const { ids, streams } = await store.publish(session, events);
  if (events.some(({ delay }) => delay === 0)) for (const stream of streams) notifications.add(stream);
  return ids;
};

/** A queue that also publishes. */
export class PublishingQueue extends ScopedQueue implements MessageQueue {
  async publish(event: EventDefinition, payload: unknown, options?: PublishOptions): Promise<string> {
    requireKind(event, 'event', 'publish');
    return (await writeMessages(this.writer, [this.buildOne('publish', event, payload, options)], publish))[0]!;
  }

  async publishMany(event: EventDefinition, items: readonly PublishItem<unknown>[]): Promise<string[]> {
    requireKind(event, 'event', 'publishMany');
    return writeMessages(this.writer, this.buildMany('publish', event, items), publish);
  }
}

/** A queue that publishes, and whose cancels also reach the events in the database. */
export class EventQueue extends PublishingQueue {
  override async cancel(id: string): Promise<CancelResult> {
    const result = await super.cancel(id);
    const eventId = toMessageId(id);
    if (eventId === undefined || result === 'cancelled' || result === 'requested') return result;
    return writeEventCancel(this.writer, eventId, result === 'unknown');
  }

  override async cancelAll(filter: CancelFilter): Promise<CancelAllResult> {
    const matching = toMatching(filter, this.inherited);
    const { connections } = this.writer.outbox.store;
    return writeCancel(this.writer, (session) =>
      atomically(connections, session, (connection) => cancelAllWithEvents(connection, matching)),
    );
  }
}

/**
 * Cancels an event in the writer's transaction. `isGone` says that the ordinary cancel found no message with this id.
 */
export function writeEventCancel(writer: Writer, id: string, isGone: boolean): Promise<CancelResult> {
  const { connections } = writer.outbox.store;
  return writeCancel(writer, (session) =>
    atomically(connections, session, (connection) => cancelEvent(connection, id, isGone)),
  );
}
