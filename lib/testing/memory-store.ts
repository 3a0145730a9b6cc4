import type { CancelAllResult, CancelResult, Message } from '../index';
import { parseJson, rawMessage, reachesTenant, readExtras, requireOneTenant } from '../messaging/test-seam';
import type { Addressee, CallerStore, Matching, NewMessage, Published } from '../messaging/test-seam';
import { MemorySchedules } from './memory-schedules';

/** A message, a job or an event that a recorder was given. Its payload is as it would be stored, before its schema. */
export interface RecordedMessage<T = unknown> extends Message<T> {
  readonly state: 'New' | 'Cancelled';
  readonly priority: number;
  /** The `delay` option in milliseconds, or 0. */
  readonly delay: number;
  readonly availableAt: Date;
  readonly key?: string;
  readonly orderingKey?: string;
  readonly idempotencyKey?: string;
  /** The `group` option. */
  readonly group?: string;
  /** The `continueWith` option of a job. */
  readonly continueWith?: { readonly type: string; readonly params: unknown };
}

/** A signal that a recorder was given. Its payload is as it would be stored, before its schema. */
export interface RecordedSignal<T = unknown> {
  readonly name: string;
  /** An id, or the name of a workflow and an entity. */
  readonly target: string | { readonly workflow: string; readonly entityId: string };
  readonly payload: T;
}

/** Keeps what a real queue would write. Nothing runs, so every message waits until it is cancelled. */
export class MemoryStore implements CallerStore {
  readonly schedules = new MemorySchedules();
  readonly messages = new Map<string, RecordedMessage>();
  readonly signals: RecordedSignal[] = [];
  /** The id that last took each key of a type and tenant. */
  private readonly keys = new Map<string, string>();
  /** The id that took each idempotency key of a type and tenant, and the end of its window. */
  private readonly firsts = new Map<string, { id: string; until: number }>();
  private readonly eventIds = new Set<string>();

  async enqueue(_session: unknown, rows: readonly NewMessage[]): Promise<string[]> {
    return rows.map((row) => this.addOnce(row));
  }

  /** There are no subscribers here, so an event has no deliveries. */
  async publish(_session: unknown, rows: readonly NewMessage[]): Promise<Published> {
    const ids = rows.map((row) => this.addOnce(row));
    for (const id of ids) this.eventIds.add(id);
    return { ids, streams: [] };
  }

  async cancel(_session: unknown, id: string): Promise<CancelResult> {
    const message = this.messages.get(id);
    // An event has no deliveries here, so nothing is left of it once it is due.
    const isHistory = this.eventIds.has(id) && message!.availableAt.getTime() <= Date.now();
    if (message?.state !== 'New' || isHistory) return message ? 'finished' : 'unknown';
    this.messages.set(id, { ...message, state: 'Cancelled' });
    return 'cancelled';
  }

  async cancelAll(session: unknown, { callerTenant, ...matching }: Matching): Promise<CancelAllResult> {
    const fields = Object.entries(matching) as [keyof RecordedMessage, string][];
    let cancelled = 0;
    for (const message of [...this.messages.values()]) {
      const matches = fields.every(([field, value]) => message[field] === value);
      const isInReach = reachesTenant({ tenantId: matching.tenantId, callerTenant }, message.tenantId);
      if (matches && isInReach && (await this.cancel(session, message.id)) === 'cancelled') cancelled++;
    }
    return { cancelled, requested: 0 };
  }

  /** It is kept even if it reaches nothing, since a unit test seldom schedules the workflow that it signals. */
  signal(to: Addressee, name: string, payload: string | null): number {
    const isMeant = ({ id, type, entityId, tenantId }: RecordedMessage): boolean =>
      typeof to === 'string'
        ? id === to.trim().toLowerCase() && !this.eventIds.has(id)
        : type === to.workflow.name && entityId === to.entityId && reachesTenant(to, tenantId);
    const reached = [...this.messages.values()].filter((message) => message.state === 'New' && isMeant(message));
    requireOneTenant(to, name, reached);
    const target = typeof to === 'string' ? to : { workflow: to.workflow.name, entityId: to.entityId };
    this.signals.push({ name, target, payload: parseJson(payload) });
    return reached.length;
  }

  clear(): void {
    this.signals.length = 0;
    for (const rows of [this.messages, this.keys, this.firsts, this.eventIds, this.schedules.rows]) rows.clear();
  }

  private addOnce(row: NewMessage): string {
    if (row.idempotency) {
      const key = JSON.stringify([row.type, row.tenantId, row.idempotency.key]);
      const first = this.firsts.get(key);
      if (first && Date.now() < first.until) return first.id;
      this.firsts.set(key, { id: row.id, until: Date.now() + row.idempotency.window });
    }
    return this.add(toRecorded(row), row.replace);
  }

  private add(message: RecordedMessage, replace: boolean): string {
    if (message.key !== undefined) {
      const key = JSON.stringify([message.type, message.tenantId, message.key]);
      const twin = this.messages.get(this.keys.get(key) ?? '');
      if (twin?.state === 'New') {
        const { id, stream, priority, createdAt } = twin;
        if (replace) this.messages.set(id, { ...message, id, stream, priority, createdAt });
        return twin.id;
      }
      this.keys.set(key, message.id);
    }
    this.messages.set(message.id, message);
    return message.id;
  }
}

function toRecorded(row: NewMessage): RecordedMessage {
  const createdAt = Date.now();
  const { next, group } = readExtras(row.extras);
  return {
    ...rawMessage({ ...row, createdAt }, row.stream, row),
    state: 'New',
    priority: row.priority,
    delay: row.delay,
    availableAt: new Date(row.availableAt ?? createdAt + row.delay),
    key: row.key ?? undefined,
    orderingKey: row.orderingKey ?? undefined,
    idempotencyKey: row.idempotency?.key,
    group,
    continueWith: next && { type: next.type, params: parseJson(next.payload) },
  };
}
