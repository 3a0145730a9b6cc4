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
const LOOK_EVERY_MS = 50;
const UNFINISHED: readonly MessageState[] = ['New', 'InProgress'];

const eraseFilter = optionsObject({
  userId: identifier.optional(),
  tenantId: identifier.optional(),
  entityId: identifier.optional(),
});
const eraseOptions = optionsObject({ timeout: timerDuration().prefault('10s') });

/**
 * Notices, continuations and deliveries carry the ids of what caused them, so the filter finds them. It searches until it
 * finds nothing, since a message that ran or was replayed meanwhile may have left more.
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
    if (hasFound && isLast) for await (const ids of matching(connection, labels)) for (const id of ids) left.add(id);
    if (!hasFound || isLast) return { erased: eraser.erased, remaining: left.size };
    deadline ??= now() + timeout;
    if (left.size > 0) await eraser.waitFor([...left], deadline);
  }
}

/** Pages of ids. It reads only bodies, since the other rows of a message may be locked or on the move. */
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

  /** It comes first, since the erasure of a message at the front of an ordering key would let those behind it run. */
  async cancelParked(labels: Omit<Selection, 'states'>): Promise<void> {
    for await (const parked of this.order.parked({ ...labels, states: UNFINISHED }, BATCH))
      await this.cancel(parked.map(({ id }) => id));
  }

  /** Resolves with those that are left, and their dependants. A workflow goes last, since it leads to its children. */
  async erase(all: readonly string[]): Promise<string[]> {
    const { writes } = this.parts.store;
    const left: string[] = [];
    for (const ids of slices(all.length > BATCH ? await this.order.sort(all) : all, BATCH)) {
      await this.cancel(ids);
      // Read before the dependants are. One that has ended by now can get no more of them.
      const kept = new Set(await this.unfinished(ids));
      for (const [id, workflowId] of await this.eraseDependants(ids)) {
        left.push(id);
        if (workflowId) kept.add(workflowId);
      }
      const doomed = ids.filter((id) => !kept.has(id));
      // Only the errors of a child lead to these notices, so the child stays for as long as one of them does.
      const notices = doomed.length > 0 ? await this.erase(await this.quotersOf(doomed)) : [];
      left.push(...notices);
      if (doomed.length > 0 && notices.length === 0) {
        for (const feature of this.features) await feature.forget(this.connections, doomed);
        const deleted = await writes.delete(doomed, FINISHED);
        this.parts.announce(new Set(deleted.map(({ stream }) => stream)));
        this.erased += deleted.length;
      }
      left.push(...(await this.stored(ids)));
    }
    return left;
  }

  async waitFor(all: readonly string[], deadline: number): Promise<void> {
    await pause(Math.max(Math.min(LOOK_EVERY_MS, deadline - now()), 0));
    for (const ids of slices(all, BATCH))
      while (now() < deadline && (await this.unfinished(ids)).length > 0) await pause(LOOK_EVERY_MS);
  }

  private async cancel(ids: readonly string[]): Promise<void> {
    const touched = await this.parts.store.writes.cancel(ids, UNFINISHED);
    this.parts.announce(notificationsOf(touched));
  }

  /** Resolves with those that are left, each with its workflow. It looks again, since a child may fail meanwhile. */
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
