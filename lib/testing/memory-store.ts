import type { CancelResult, Message } from '../index';
import { rawMessage, readExtras, type CallerStore, type NewMessage } from '../messaging/test-seam';
import { MemorySchedules } from './memory-schedules';

/** A message or a job that a recorder was given. Its payload is as it would be stored, before its schema. */
export interface RecordedMessage<T = unknown> extends Message<T> {
  readonly state: 'New' | 'Cancelled';
  readonly priority: number;
  /** The `delay` option in milliseconds, or 0. */
  readonly delay: number;
  readonly availableAt: Date;
  readonly key?: string;
  readonly orderingKey?: string;
  /** The `continueWith` option of a job. */
  readonly continueWith?: { readonly type: string; readonly params: unknown };
}

/** Keeps what a real queue would write. Nothing runs, so every message waits until it is cancelled. */
export class MemoryStore implements CallerStore {
  readonly schedules = new MemorySchedules();
  readonly messages = new Map<string, RecordedMessage>();
  /** The id that last took each type and key. */
  private readonly keys = new Map<string, string>();

  async enqueue(_session: unknown, rows: readonly NewMessage[]): Promise<string[]> {
    return rows.map((row) => this.add(toRecorded(row), row.replace));
  }

  async cancel(_session: unknown, id: string): Promise<CancelResult> {
    const message = this.messages.get(id);
    if (message?.state !== 'New') return message ? 'finished' : 'unknown';
    this.messages.set(id, { ...message, state: 'Cancelled' });
    return 'cancelled';
  }

  clear(): void {
    for (const rows of [this.messages, this.keys, this.schedules.rows]) rows.clear();
  }

  private add(message: RecordedMessage, replace: boolean): string {
    if (message.key !== undefined) {
      const key = JSON.stringify([message.type, message.key]);
      const twin = this.messages.get(this.keys.get(key) ?? '');
      if (twin?.state === 'New') {
        const { payload, delay, availableAt } = message;
        if (replace) this.messages.set(twin.id, { ...twin, payload, delay, availableAt });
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
  const { next } = readExtras(row.extras);
  return {
    ...rawMessage({ ...row, createdAt }, row.stream, row),
    state: 'New',
    priority: row.priority,
    delay: row.delay,
    availableAt: new Date(row.availableAt ?? createdAt + row.delay),
    key: row.key ?? undefined,
    orderingKey: row.orderingKey ?? undefined,
    continueWith: next && { type: next.type, params: next.payload === null ? undefined : JSON.parse(next.payload) },
  };
}
