// Makes the deliveries that a publish did not.
//
// The problem. A publish writes a delivery for each subscription that its transaction can see. A subscription that is stored
// while that transaction is open would miss the event. So workers check each event once after its commit, and deliver it to
// the subscriptions that it missed. An operator's replay does the same for older events and one subscription.
//
// The invariant. A delivery is written under the lock on the event's row in `event`, and the same transaction adds the
// subscriber's name to that row. So no subscriber gets an event twice.
import type { Connection, Connections, Lock, NewDelivery, StoredSubscription } from '../storage/connection';
import { allOf, flag } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { update } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { SEPARATOR } from './define-event';
import { CANCELLED, isKept, lacks } from './event-rows';
import { listAsLate } from './late-deliveries';
import { readSubscriptions } from './subscriptions';

/** The most events that one transaction locks. */
const BATCH = 500;

/** A row of `event` that this transaction has locked. */
interface LockedEvent {
  readonly id: string;
  readonly type: string;
  readonly position: number;
  /**
   * How many subscribers `deliveredTo` lists. SQL Server compares only the start of that text to see whether a row is
   * still as it was read, so this count is what shows a change there.
   */
  readonly deliveries: number;
  readonly deliveredTo: string;
  readonly isKept: 0 | 1;
}

/** Delivers stored events to the subscriptions that have not had them. */
export class CatchUp {
  constructor(
    private readonly connections: Connections,
    private readonly announce: (streams: Iterable<string>) => void,
  ) {}

  /**
   * Checks each committed event once, and delivers it to the subscriptions that its publisher could not see. The
   * subscriptions are read after the event is. So a subscription that is not found then was stored after the event's
   * commit, and is not meant to get the event.
   */
  async check(ifLocked: Lock['ifLocked'], signal?: AbortSignal): Promise<void> {
    while (!signal?.aborted && (await this.checkBatch(ifLocked)));
  }

  /** One batch of {@link check}. Resolves with whether more is left. */
  async checkBatch(ifLocked: Lock['ifLocked']): Promise<boolean> {
    const found = await this.connections.in('autocommit').select<{ id: string }>(
      (sql) => `SELECT t.id FROM ${sql.lookup('event', 't', 'background')} WHERE t.checked = '0'
        ORDER BY t.position ${sql.first(this.batchSize)}`,
    );
    if (found.length === 0) return false;
    const { locked } = await this.deliverMissed(found, ifLocked, true, readSubscriptions);
    // If every event was locked, another worker is checking them.
    return found.length === this.batchSize && (locked > 0 || ifLocked !== 'skip');
  }

  /** Delivers the stored events that a subscription has not had, oldest first. Resolves with how many it delivered. */
  async replay(subscription: StoredSubscription, since: number | undefined): Promise<number> {
    let total = 0;
    for (let from = since; ;) {
      const found = await this.findMissed(subscription, from);
      if (found.length > 0)
        total += (await this.deliverMissed(found, 'wait', false, async () => [subscription])).delivered;
      if (found.length < this.batchSize) return total;
      // The database's times are finer than milliseconds and may have been rounded up, so the next page starts 1 ms
      // earlier.
      from = Math.max(found.at(-1)!.publishedAt - 1, since ?? 0);
    }
  }

  private get batchSize(): number {
    return Math.min(BATCH, this.connections.in('autocommit').batchSize);
  }

  private findMissed(
    { event, name }: StoredSubscription,
    from?: number,
  ): Promise<{ id: string; publishedAt: number }[]> {
    return this.connections.in('autocommit').select((sql) => {
      const conditions = allOf([
        `t.type = ${sql.value('name', event)}`,
        from !== undefined && `t.published_at >= ${sql.value('instant', from)}`,
        lacks('t.delivered_to', sql.value('name', SEPARATOR + name + SEPARATOR)),
        lacks('t.delivered_to', `'${CANCELLED}'`),
      ]);
      return `SELECT t.id, ${sql.millis('t.published_at')} AS "publishedAt" FROM ${sql.lookup('event', 't', 'background')}
        WHERE ${conditions} ORDER BY t.published_at, t.position ${sql.first(this.batchSize)}`;
    });
  }

  /** In one transaction, locks these events and writes their missing deliveries. `isCheck` is false for a replay. */
  private async deliverMissed(
    events: readonly { id: string }[],
    ifLocked: Lock['ifLocked'],
    isCheck: boolean,
    subscriptionsOf: (connection: Connection) => Promise<StoredSubscription[]>,
  ): Promise<{ locked: number; delivered: number }> {
    const { locked, newDeliveries } = await this.connections.transaction(async (connection) => {
      const rows = await lockEvents(connection, events, ifLocked, isCheck);
      const subscriptions = rows.length > 0 ? await subscriptionsOf(connection) : [];
      const newDeliveries: NewDelivery[] = [];
      const updates = rows.map(({ id, type, deliveries, deliveredTo, isKept }) => {
        const had = deliveredTo.split(SEPARATOR);
        const open = deliveredTo.startsWith(CANCELLED) ? [] : subscriptions;
        const missed = open.filter(({ event, name }) => event === type && !had.includes(name));
        if (isKept) newDeliveries.push(...missed.map((subscription) => ({ eventId: id, subscription })));
        const names = missed.map(({ name }) => name + SEPARATOR).join('');
        const delivered = { deliveries: deliveries + missed.length, delivered_to: deliveredTo + names };
        return update('event', { id, ...(isCheck && { checked: true }), ...((!isCheck || names !== '') && delivered) });
      });
      for (const batch of slices(newDeliveries, this.batchSize)) {
        await connection.deliver(batch);
        // Only a check lists its deliveries as late. The deliveries of a replay are meant to join the back of their
        // ordering keys.
        if (isCheck) await listAsLate(connection, batch);
      }
      await writeRows(connection, updates);
      return { locked: rows.length, newDeliveries };
    });
    this.announce(new Set(newDeliveries.map(({ subscription }) => subscription.stream)));
    return { locked, delivered: newDeliveries.length };
  }
}

/** Locks the rows of these events, and returns them in the order in which the events were published. */
async function lockEvents(
  connection: Connection,
  events: readonly { id: string }[],
  ifLocked: Lock['ifLocked'],
  onlyUnchecked: boolean,
): Promise<LockedEvent[]> {
  const rows = await connection.lock<LockedEvent>((sql) => ({
    table: 'event',
    rows: events.map(({ id }) => id),
    where: onlyUnchecked ? `t.checked = '0'` : undefined,
    columns: {
      id: 't.id',
      type: 't.type',
      position: 'CAST(t.position AS float)',
      deliveries: 't.deliveries',
      deliveredTo: 't.delivered_to',
      isKept: flag(isKept(sql)),
    },
    ifLocked,
  }));
  return rows.sort((a, b) => a.position - b.position);
}
