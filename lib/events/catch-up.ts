import type { Connection, Connections, Lock, NewDelivery, StoredSubscription } from '../storage/connection';
import { allOf, flag, type Sql } from '../storage/sql';
import { writeRows } from '../storage/write-rows';
import { update } from '../storage/writes';
import { slices } from '../support/batch-queue';
import { SEPARATOR } from './define-event';
import { listAsLate } from './late-deliveries';
import { allSubscriptions, readSubscriptions } from './subscriptions';

/** The most events that one transaction locks. */
const BATCH = 500;

/** Stands in front of the subscribers of an event that has been called off. No subscriber has the empty name. */
export const CANCELLED = SEPARATOR + SEPARATOR;

/** An event's row in the ledger, locked. */
interface Entry {
  readonly id: string;
  readonly type: string;
  readonly position: number;
  /** Rises with `deliveredTo`, of which SQL Server compares only the start to see that a row is as it was read. */
  readonly deliveries: number;
  readonly deliveredTo: string;
  readonly isKept: 0 | 1;
}

/** A test that the message of the ledger's row `t` has been neither purged nor deleted. */
export function isKept(sql: Sql): string {
  return `(SELECT b.id FROM ${sql.lookup('body', 'b')} WHERE b.id = t.id) IS NOT NULL`;
}

/** A test that some subscription has not had the event of the ledger's row `e`. */
export function isOwed(sql: Sql): string {
  return `EXISTS (SELECT 1 FROM (${allSubscriptions(sql)}) s
    WHERE s.event = e.type AND ${lacks('e.delivered_to', `concat('${SEPARATOR}', s.name, '${SEPARATOR}')`)})`;
}

function lacks(column: string, text: string): string {
  return `replace(${column}, ${text}, '') = ${column}`;
}

/**
 * Makes the deliveries that a publish did not. Each is written under the lock on its event's row, together with the
 * subscriber's name in that row, so no subscriber gets an event twice.
 */
export class Ledger {
  constructor(
    private readonly connections: Connections,
    private readonly announce: (streams: Iterable<string>) => void,
  ) {}

  /**
   * Gives each committed event, once, to the subscriptions that its publisher could not see. They are read after the
   * event is, so one that is missing then was stored after the commit, and is owed nothing.
   */
  async check(ifLocked: Lock['ifLocked'], signal?: AbortSignal): Promise<void> {
    while (!signal?.aborted && (await this.checkBatch(ifLocked)));
  }

  /** One batch of {@link check}. Resolves with whether more is left. */
  async checkBatch(ifLocked: Lock['ifLocked']): Promise<boolean> {
    const found = await this.connections.in('autocommit').select<{ id: string }>(
      (sql) => `SELECT t.id FROM ${sql.lookup('event', 't', 'background')} WHERE t.checked = '0'
        ORDER BY t.position ${sql.first(this.batch)}`,
    );
    if (found.length === 0) return false;
    const { locked } = await this.serve(found, ifLocked, true, readSubscriptions);
    // If every event was locked, another worker is checking them.
    return found.length === this.batch && (locked > 0 || ifLocked !== 'skip');
  }

  /** Delivers the kept events that a subscription has not had, oldest first. Resolves with how many. */
  async replay(subscription: StoredSubscription, since: number | undefined): Promise<number> {
    let total = 0;
    for (let from = since; ;) {
      const found = await this.findMissed(subscription, from);
      if (found.length > 0) total += (await this.serve(found, 'wait', false, async () => [subscription])).delivered;
      if (found.length < this.batch) return total;
      // The database's times are finer than milliseconds, and may have been rounded up.
      from = Math.max(found.at(-1)!.publishedAt - 1, since ?? 0);
    }
  }

  private get batch(): number {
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
        WHERE ${conditions} ORDER BY t.published_at, t.position ${sql.first(this.batch)}`;
    });
  }

  private async serve(
    events: readonly { id: string }[],
    ifLocked: Lock['ifLocked'],
    isCheck: boolean,
    subscriptionsOf: (connection: Connection) => Promise<StoredSubscription[]>,
  ): Promise<{ locked: number; delivered: number }> {
    const { locked, owed } = await this.connections.transaction(async (connection) => {
      const entries = await lockEntries(connection, events, ifLocked, isCheck);
      const subscriptions = entries.length > 0 ? await subscriptionsOf(connection) : [];
      const owed: NewDelivery[] = [];
      const updates = entries.map(({ id, type, deliveries, deliveredTo, isKept }) => {
        const had = deliveredTo.split(SEPARATOR);
        const open = deliveredTo.startsWith(CANCELLED) ? [] : subscriptions;
        const missed = open.filter(({ event, name }) => event === type && !had.includes(name));
        if (isKept) owed.push(...missed.map((subscription) => ({ eventId: id, subscription })));
        const names = missed.map(({ name }) => name + SEPARATOR).join('');
        const served = { deliveries: deliveries + missed.length, delivered_to: deliveredTo + names };
        return update('event', { id, ...(isCheck && { checked: true }), ...((!isCheck || names !== '') && served) });
      });
      for (const batch of slices(owed, this.batch)) {
        await connection.deliver(batch);
        // A replay is meant to go to the back of each ordering key.
        if (isCheck) await listAsLate(connection, batch);
      }
      await writeRows(connection, updates);
      return { locked: entries.length, owed };
    });
    this.announce(new Set(owed.map(({ subscription }) => subscription.stream)));
    return { locked, delivered: owed.length };
  }
}

/** In the order in which they were published. */
async function lockEntries(
  connection: Connection,
  events: readonly { id: string }[],
  ifLocked: Lock['ifLocked'],
  onlyUnchecked: boolean,
): Promise<Entry[]> {
  const entries = await connection.lock<Entry>((sql) => ({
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
  return entries.sort((a, b) => a.position - b.position);
}
