// Erasing must remove every copy of a person's data while workers go on running, and a running message can write new
// messages with that data. So `erase` repeats a round of search, cancel and delete until a search finds nothing or the
// time is up.
//
// The invariant is that a message is deleted only after all the messages that can be found only through it. An erase
// that stops half way therefore leaves nothing that the next call could not find.
//
// For example, a workflow matches the filter and one of its children is running. The first round cancels both, but must
// keep the child, and so keeps the workflow. Once the child has stopped, the next round deletes it and then the
// workflow.
import type { EraseFilter, EraseOptions, EraseResult } from '../contracts/erase';
import { ValidationError } from '../contracts/errors';
import type { MessageState } from '../contracts/message';
import type { Connection, Connections } from '../storage/connection';
import { hasEnded } from '../storage/locks';
import { RemovalOrder } from '../storage/removal-order';
import { bodyConditions, FINISHED } from '../storage/selection';
import type { Selection } from '../storage/selection-fields';
import { allOf } from '../storage/sql';
import { slices } from '../support/batch-queue';
import { timerDuration } from '../support/duration';
import { identifier } from '../support/fields';
import { optionsObject, parseOrThrow } from '../support/parse';
import { parseStrictFilter } from '../support/strict-filter';
import { now } from '../support/timers';
import { pause } from '../support/waiting';
import type { ActionParts } from './actions';
import type { ErasureExtension } from './extension';
import { notificationsOf } from './store/rows';

const BATCH = 1000;
const POLL_EVERY_MS = 50;
const UNFINISHED: readonly MessageState[] = ['New', 'InProgress'];

const eraseFilter = optionsObject({
  userId: identifier.optional(),
  tenantId: identifier.optional(),
  entityId: identifier.optional(),
});
const eraseOptions = optionsObject({ timeout: timerDuration().prefault('10s') });

/**
 * Erases the messages of a user, tenant or entity. Failure notices, continuations and deliveries carry the ids of the
 * message that caused them, so the same filter finds them. The search is repeated because a message that ran or was
 * replayed meanwhile may have left more of them.
 */
export async function erase(
  connections: Connections,
  parts: ActionParts,
  filter: EraseFilter,
  options: EraseOptions = {},
): Promise<EraseResult> {
  const labels = parseStrictFilter(eraseFilter, filter, 'Bad filter of erase');
  const { timeout } = parseOrThrow(eraseOptions, options, 'Bad options of erase', ValidationError);
  const connection = connections.in('autocommit');
  const eraser = new Eraser(connections, parts);
  for (let deadline: number | undefined; ;) {
    const isLast = deadline !== undefined && now() >= deadline;
    const left = new Set<string>();
    let hasFound = false;
    await eraser.cancelParked(labels);
    for await (const ids of matching(connection, labels)) {
      hasFound = true;
      for (const id of await eraser.erase(ids)) left.add(id);
    }
    if (hasFound && isLast) {
      for await (const ids of matching(connection, labels)) {
        for (const id of ids) left.add(id);
      }
    }
    if (!hasFound || isLast) return { erased: eraser.erased, remaining: left.size };
    deadline ??= now() + timeout;
    if (left.size > 0) await eraser.waitFor([...left], deadline);
  }
}

/**
 * Yields pages of matching ids. Only `body` is read, since a message's other rows may be locked, or on their way
 * between `pending` and `outcome`.
 */
async function* matching(connection: Connection, labels: Omit<Selection, 'states'>): AsyncGenerator<string[]> {
  for (let idAbove: string | undefined; ;) {
    const rows = await connection.select<{ id: string }>(
      (sql) => `SELECT b.id FROM ${sql.scan('body', 'b', 'candidates')}
        WHERE ${allOf(bodyConditions(sql, { ...labels, idAbove }))} ORDER BY b.id ${sql.first(BATCH)}`,
    );
    if (rows.length > 0) yield rows.map(({ id }) => id);
    if (rows.length < BATCH) return;
    idAbove = rows.at(-1)!.id;
  }
}

class Eraser {
  erased = 0;
  private readonly connection: Connection;
  private readonly order: RemovalOrder;
  private readonly features: readonly ErasureExtension[];

  constructor(
    private readonly connections: Connections,
    private readonly parts: ActionParts,
  ) {
    this.connection = connections.in('autocommit');
    this.order = parts.removalOrder;
    this.features = parts.extensions.flatMap(({ erasure }) => erasure ?? []);
  }

  /**
   * Cancels the matching parked messages. This must come first, because erasing the message at the front of an ordering
   * key would let the messages behind it run.
   */
  async cancelParked(labels: Omit<Selection, 'states'>): Promise<void> {
    for await (const parked of this.order.parked({ ...labels, states: UNFINISHED }, BATCH))
      await this.cancel(parked.map(({ id }) => id));
  }

  /**
   * Erases these messages, and resolves with the ids of those that remain, dependants included. A workflow is deleted
   * after its children, since they can be found only through it.
   */
  async erase(all: readonly string[]): Promise<string[]> {
    const { writes } = this.parts.store;
    const left: string[] = [];
    for (const ids of slices(all.length > BATCH ? await this.order.sort(all) : all, BATCH)) {
      await this.cancel(ids);
      // The states are read before the dependants, because only a message that has already ended can get no more of
      // them.
      const kept = new Set(await this.unfinished(ids));
      for (const [id, workflowId] of await this.eraseDependants(ids)) {
        left.push(id);
        if (workflowId) kept.add(workflowId);
      }
      const deletable = ids.filter((id) => !kept.has(id));
      // A notice that quotes a child's error can be found only through that child, so the child stays while any such
      // notice does.
      const notices = deletable.length > 0 ? await this.erase(await this.quotersOf(deletable)) : [];
      left.push(...notices);
      if (deletable.length > 0 && notices.length === 0) {
        for (const feature of this.features) await feature.forget(this.connections, deletable);
        const deleted = await writes.delete(deletable, FINISHED);
        this.parts.announce(new Set(deleted.map(({ stream }) => stream)));
        this.erased += deleted.length;
      }
      left.push(...(await this.stored(ids)));
    }
    return left;
  }

  /** Waits until these messages have ended, or until the deadline. */
  async waitFor(all: readonly string[], deadline: number): Promise<void> {
    await pause(Math.max(Math.min(POLL_EVERY_MS, deadline - now()), 0));
    for (const ids of slices(all, BATCH))
      while (now() < deadline && (await this.unfinished(ids)).length > 0) await pause(POLL_EVERY_MS);
  }

  private async cancel(ids: readonly string[]): Promise<void> {
    const touched = await this.parts.store.writes.cancel(ids, UNFINISHED);
    this.parts.announce(notificationsOf(touched));
  }

  /**
   * Erases the dependants of these messages, and resolves with those that remain, each mapped to its workflow. The
   * search is repeated until it finds nothing new, since a child may fail meanwhile.
   */
  private async eraseDependants(ids: readonly string[]): Promise<Map<string, string | undefined>> {
    const left = new Map<string, string | undefined>();
    for (const seen = new Set<string>(); ;) {
      const dependants = await this.dependantsOf(ids);
      const fresh = [...dependants.keys()].filter((id) => !seen.has(id));
      if (fresh.length === 0) return left;
      for (const id of fresh) seen.add(id);
      for (const id of await this.erase(fresh)) left.set(id, dependants.get(id));
    }
  }

  private async dependantsOf(ids: readonly string[]): Promise<Map<string, string>> {
    const all = new Map<string, string>();
    for (const feature of this.features)
      for (const [id, owner] of await feature.dependantsOf(this.connection, ids)) all.set(id, owner);
    return all;
  }

  private async quotersOf(ids: readonly string[]): Promise<string[]> {
    let all: string[] = [];
    for (const feature of this.features) all = all.concat(await feature.quotersOf(this.connection, ids));
    return all;
  }

  private unfinished(ids: readonly string[]): Promise<string[]> {
    return this.stored(ids, true);
  }

  private async stored(ids: readonly string[], onlyUnfinished = false): Promise<string[]> {
    const rows = await this.connection.select<{ id: string }>(
      (sql) => `SELECT b.id FROM ${sql.lookup('body', 'b', 'candidates')}
        WHERE ${sql.among('b.id', 'id', ids)} ${onlyUnfinished ? `AND NOT ${hasEnded(sql, 'b.id')}` : ''}`,
    );
    return rows.map(({ id }) => id);
  }
}
