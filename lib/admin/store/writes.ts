import type { MessageState } from '../../contracts/message';
import { cancelFinished, cancelWaiting } from '../../lifecycle/cancel';
import type { Change } from '../../lifecycle/change';
import { erase } from '../../lifecycle/erase';
import type { Finished, Unfinished } from '../../lifecycle/message';
import { retry, type Enqueued } from '../../lifecycle/retry';
import { applyChanges } from '../../storage/apply-changes';
import type { Connection, Connections } from '../../storage/connection';
import { featureConditions } from '../../storage/extensions';
import { asEnqueued, isWaiting, lockFinished, lockUnfinished } from '../../storage/locks';
import { allOf, type Columns, type Sql } from '../../storage/sql';
import { writeRows } from '../../storage/write-rows';
import { NOW, remove } from '../../storage/writes';
import { compare } from '../../support/text';
import type { RetryReviewer, Touched } from './rows';

type Ids = readonly string[];
type States = readonly MessageState[];

/** What an action does to one message. If there are no changes, the action skips the message. */
interface Decision {
  readonly id: string;
  readonly stream: string;
  readonly changes: readonly Change[];
}

/**
 * The operators' writes, for every database. Each action is atomic, and never waits for a message's lock. An action
 * skips a message that is locked, or that is no longer in one of `states`.
 */
export class AdminWrites {
  constructor(private readonly connections: Connections) {}

  /**
   * Makes Failed and Cancelled messages New with all their attempts. A message that blocks its key returns as the key's
   * head.
   */
  retry(ids: Ids, states: States, review?: RetryReviewer): Promise<Touched[]> {
    return this.act(async (connection) => {
      const where = (sql: Sql): string => allOf(featureConditions('canRetry', sql, 't.id'));
      const finished = await takeFinished<Enqueued>(connection, ids, states, { where, columns: asEnqueued });
      // Sorting by id returns the messages of an ordering key in the order in which they were created.
      finished.sort((a, b) => compare(a.id, b.id));
      const locked = finished.map(({ id }) => id);
      const skipped = locked.length > 0 ? await review?.(connection, locked) : undefined;
      return decide(finished, (message) => (skipped?.has(message.id) ? [] : retry(message)));
    });
  }

  /** Ends waiting messages, and Failed messages that block a key. For a running or locked message it leaves a request. */
  cancel(ids: Ids, states: States): Promise<Touched[]> {
    return this.act(async (connection) => {
      const waiting = await takeWaiting(connection, ids, states);
      // Only blocking messages are locked. A lock on any other Failed message would make another operator's retry skip
      // it.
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

  /** Makes delayed messages due. */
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

  /** Removes every trace of messages that are not running. */
  delete(ids: Ids, states: States): Promise<Touched[]> {
    return this.act(async (connection) => [
      ...decide(await takeWaiting(connection, ids, states), erase),
      ...decide(await takeFinished(connection, ids, states), erase),
    ]);
  }

  /** Resolves with whether the stream was not yet paused. */
  pause(stream: string): Promise<boolean> {
    return this.connections.in('autocommit').insertIfAbsent('paused_stream', { stream, paused_at: NOW });
  }

  /** Resolves with whether the stream was paused. */
  resume(stream: string): Promise<boolean> {
    return this.connections.transaction(async (connection) => {
      const [pause] = await connection.lock(() => ({
        table: 'paused_stream',
        rows: [stream],
        columns: { stream: 't.stream' },
        ifLocked: 'wait',
      }));
      if (pause) await writeRows(connection, [remove('paused_stream', { stream })]);
      return pause !== undefined;
    });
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

/**
 * Finds the messages that need a cancel request. It does not wait for a locked row, so a request may turn out to be
 * needless. The sweep of cancel requests removes such a request.
 */
function findUnfinished(connection: Connection, ids: Ids, states: States): Promise<Omit<Decision, 'changes'>[]> {
  return connection.select((sql) => {
    const state = `CASE WHEN p.lease_until > ${sql.now} THEN 'InProgress' ELSE 'New' END`;
    return `SELECT DISTINCT p.id, p.stream FROM ${sql.lookup('pending', 'p', 'candidates')}
      WHERE ${sql.among('p.id', 'id', ids)} AND ${sql.among(state, 'name', states)}`;
  });
}
