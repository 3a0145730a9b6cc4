import type { MessageState } from '../contracts/message';
import { cancelFinished, cancelWaiting } from '../lifecycle/cancel';
import type { Change } from '../lifecycle/change';
import { erase } from '../lifecycle/erase';
import type { Finished, Unfinished } from '../lifecycle/message';
import { retry, type Enqueued } from '../lifecycle/retry';
import type { AdminWrites, RetryReviewer, Touched } from './admin-store';
import type { Columns, Connection, Connections } from './dialect';
import { asEnqueued, isWaiting, lockFinished, lockUnfinished } from './locks';
import { allOf, type Sql } from './sql';
import { applyChanges, NOW, removeIfPresent } from './writer';

type Ids = readonly string[];
type States = readonly MessageState[];

/** What an action does to one message. With no changes, it passes over it. */
interface Decision {
  readonly id: string;
  readonly stream: string;
  readonly changes: readonly Change[];
}

/** The operators' actions, for every database. */
export class SqlAdminWrites implements AdminWrites {
  constructor(private readonly connections: Connections) {}

  retry(ids: Ids, states: States, review?: RetryReviewer): Promise<Touched[]> {
    return this.act(async (connection) => {
      const finished = await takeFinished<Enqueued>(connection, ids, states, { where: isNoEvent, columns: asEnqueued });
      // Those of one ordering key return in their first order.
      finished.sort((a, b) => (a.id < b.id ? -1 : 1));
      const locked = finished.map(({ id }) => id);
      const skipped = locked.length > 0 ? await review?.(connection, locked) : undefined;
      return decide(finished, (message) => (skipped?.has(message.id) ? [] : retry(message)));
    });
  }

  cancel(ids: Ids, states: States): Promise<Touched[]> {
    return this.act(async (connection) => {
      const waiting = await takeWaiting(connection, ids, states);
      // A lock on any other Failed message would have another operator's retry pass over it.
      const finished = await takeFinished(connection, ids, states, { where: () => 't.blocks_key IS NOT NULL' });
      const taken = new Set([...waiting, ...finished].map(({ id }) => id));
      const held = (await findUnfinished(connection, ids, states)).filter(({ id }) => !taken.has(id));
      return [
        ...decide(waiting, cancelWaiting),
        ...decide(finished, cancelFinished),
        ...decide(held, ({ id }) => [{ kind: 'requestCancel', id }]),
      ];
    });
  }

  runNow(ids: Ids): Promise<Touched[]> {
    return this.act(async (connection) => {
      const delayed = await lockUnfinished(connection, (sql) => ({
        rows: ids,
        where: `${isWaiting(sql)} AND t.available_at > ${sql.now}`,
        ifLocked: 'skip',
      }));
      return decide(delayed, ({ id }) => [{ kind: 'makeDue', id }]);
    });
  }

  delete(ids: Ids, states: States): Promise<Touched[]> {
    return this.act(async (connection) => [
      ...decide(await takeWaiting(connection, ids, states), erase),
      ...decide(await takeFinished(connection, ids, states), erase),
    ]);
  }

  pause(stream: string): Promise<boolean> {
    return this.connections.in('autocommit').insertIfAbsent('paused_stream', { stream, paused_at: NOW });
  }

  resume(stream: string): Promise<boolean> {
    return removeIfPresent(this.connections, 'paused_stream', stream);
  }

  private act(lockAndDecide: (connection: Connection) => Promise<Decision[]>): Promise<Touched[]> {
    return this.connections.transaction(async (connection) => {
      const decisions = (await lockAndDecide(connection)).filter(({ changes }) => changes.length > 0);
      await applyChanges(
        connection,
        decisions.flatMap(({ changes }) => changes),
      );
      return decisions.map(({ stream, changes }) => ({
        stream,
        requested: changes[0]!.kind === 'requestCancel' ? 1 : 0,
      }));
    });
  }
}

function decide<Message extends Omit<Decision, 'changes'>>(
  messages: readonly Message[],
  rule: (message: Message) => Change[],
): Decision[] {
  return messages.map((message) => ({ id: message.id, stream: message.stream, changes: rule(message) }));
}

async function takeWaiting(connection: Connection, rows: Ids, states: States): Promise<Unfinished[]> {
  if (!states.includes('New')) return [];
  return lockUnfinished(connection, (sql) => ({ rows, where: isWaiting(sql), ifLocked: 'skip' }));
}

async function takeFinished<More = unknown>(
  connection: Connection,
  rows: Ids,
  states: States,
  { where, columns }: { where?: (sql: Sql) => string; columns?: (sql: Sql) => Columns } = {},
): Promise<(Finished & More)[]> {
  if (states.every((state) => state === 'New' || state === 'InProgress')) return [];
  return lockFinished<More>(connection, (sql) => ({
    rows,
    where: allOf([sql.among('t.state', 'name', states), where?.(sql)]),
    columns: columns?.(sql),
    ifLocked: 'skip',
  }));
}

/** No handler takes an event itself, so one that was called off would wait for ever. */
function isNoEvent(sql: Sql): string {
  return `(SELECT e.id FROM ${sql.lookup('event', 'e', 'dirty')} WHERE e.id = t.id) IS NULL`;
}

/** A locked row is not waited for. A request that turns out to be needless is swept away. */
function findUnfinished(connection: Connection, ids: Ids, states: States): Promise<Omit<Decision, 'changes'>[]> {
  return connection.select((sql) => {
    const state = `CASE WHEN p.lease_until > ${sql.now} THEN 'InProgress' ELSE 'New' END`;
    return `SELECT DISTINCT p.id, p.stream FROM ${sql.lookup('pending', 'p', 'dirty')}
      WHERE ${sql.among('p.id', 'id', ids)} AND ${sql.among(state, 'name', states)}`;
  });
}
