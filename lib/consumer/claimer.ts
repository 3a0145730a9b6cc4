import { randomUUID } from 'node:crypto';
import type { ClaimRequest, ClaimResult } from '../storage/records';
import { Budgets } from './budget';
import { Claim } from './claim';
import { ClaimCursor } from './claim-cursor';
import type { Runtime } from './runtime';

/** The characters of payload that one consumer holds ahead of its handlers. Longer payloads are read as they start. */
const BUFFER_LENGTH = 32 * 1024 * 1024;

export interface Haul {
  readonly claims: Claim[];
  readonly paused: boolean;
  /** Whether another claim may find more at once. */
  readonly more: boolean;
}

/** Makes the claims of one stream against the store. */
export class Claimer {
  private readonly cursor = new ClaimCursor();
  private readonly budgets: Budgets;
  private readonly inlineLength: number;
  /** The token of a claim that may have been committed although its answer never came. */
  private unanswered: string | undefined;
  private isDroppingKeys = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly stream: string,
    capacity: number,
    private readonly onKeyDropped: () => void,
  ) {
    this.budgets = new Budgets(runtime.settings);
    this.inlineLength = Math.floor(BUFFER_LENGTH / capacity);
  }

  async claim(size: Pick<ClaimRequest, 'types' | 'limit' | 'charged'>): Promise<Haul> {
    const { stream, inlineLength } = this;
    const { workerStore, registry, settings } = this.runtime;
    if (size.types.length === 0) return { claims: [], paused: false, more: false };
    if (this.unanswered) await this.abandonUnanswered();
    const token = (this.unanswered = randomUUID());
    const cursor = this.cursor.next();
    const sentAt = performance.now();
    const result = await workerStore.claim({ ...size, stream, token, inlineLength, cursor });
    this.unanswered = undefined;

    const isFull = result.messages.length >= size.limit;
    if (isFull) this.cursor.advance(result);
    else this.cursor.reset();
    if (result.contended.length > 0) void this.dropKeys(result);
    const claims = result.messages.map((row) => {
      const route = registry.routes.get(row.type)!;
      const retry = this.budgets.policy(route, row.retry);
      return new Claim(row, route, stream, token, retry, sentAt, sentAt + settings.lease);
    });
    // A short claim from a cursor says nothing of what lies behind it.
    return { claims, paused: result.paused, more: isFull || result.more || cursor !== undefined };
  }

  /** Its messages never ran, so they should neither wait out a lease nor lose an attempt. */
  async abandonUnanswered(): Promise<void> {
    if (this.unanswered) await this.runtime.workerStore.abandon(this.unanswered);
    this.unanswered = undefined;
  }

  private async dropKeys({ contended }: ClaimResult): Promise<void> {
    if (this.isDroppingKeys) return;
    this.isDroppingKeys = true;
    try {
      for (const id of contended) if (await this.runtime.workerStore.dropKey(id)) this.onKeyDropped();
    } catch {
      // The next claim finds them again, and reports whatever is wrong with the database.
    }
    this.isDroppingKeys = false;
  }
}
