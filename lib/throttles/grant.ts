import { v7 as uuidv7 } from 'uuid';
import { NOW, remove, update, type Row, type Write } from '../storage/writes';
import { now } from '../support/timers';
import { pause } from '../support/waiting';
import type { Permit } from '../worker/claim';
import { WHOLE, type Rules } from './rules';
import type { Chosen } from './turns';

/** How long after it was asked for a claim may still start, if a rate counts it. */
const START_WITHIN_MS = 5000;

/** The pass of a throttled claim. */
export interface GroupPass extends Permit {
  readonly groupId: string;
}

interface Mark {
  readonly id: string;
  readonly period: number;
  granted: number;
  started: number;
}

/**
 * Records, for the throttle's rates, the starts that one claim allows. A rate limits when handlers really start, which
 * is some time after their claim. So the starts are first recorded at the latest moment at which they may happen, and
 * are moved to the true moment once all have happened.
 */
export class Grant {
  private readonly marks = new Map<string, Mark>();
  private readonly expiresAt: number;
  private unused = 0;
  private allUsed: AbortController | undefined;

  constructor(
    private readonly throttle: string,
    rules: Rules,
    private readonly chosen: readonly Chosen[],
    /** Resolves with whether it has written them. */
    private readonly correct: (writes: Write[]) => Promise<boolean>,
  ) {
    for (const groupId of chosen.flatMap((one) => [WHOLE, one.groupId])) {
      const period = rules.of(groupId).rate?.per;
      if (period === undefined) continue;
      if (!this.marks.has(groupId)) this.marks.set(groupId, { id: uuidv7(), period, granted: 0, started: 0 });
      this.marks.get(groupId)!.granted++;
    }
    this.expiresAt = this.marks.size > 0 ? now() + START_WITHIN_MS : Infinity;
  }

  /** What commits with the claim. */
  inserts(): Write[] {
    const rows = Array.from(this.marks, ([group_id, { id, period, granted }]): Row => {
      return { id, throttle: this.throttle, group_id, starts: granted, ...latestStart(period) };
    });
    return rows.length > 0 ? [{ action: 'insert', table: 'throttle_mark', rows }] : [];
  }

  /** Call it once, with those of the chosen that the claim got. */
  passesOf(claimed: ReadonlySet<string>): Map<string, GroupPass> {
    const passes = new Map<string, GroupPass>();
    for (const { id, groupId } of this.chosen) {
      if (claimed.has(id)) passes.set(id, this.passIn(groupId));
    }
    this.unused = passes.size;
    this.correctIfDone();
    return passes;
  }

  private passIn(groupId: string): GroupPass {
    const pass = {
      groupId,
      expiresAt: this.expiresAt,
      prolong: () => void this.prolong(pass),
      use: (hasStarted: boolean) => this.use(groupId, hasStarted),
    };
    return pass;
  }

  /** Moves the marks on while they still lie ahead, so that the rate counts the start at every moment until it happens. */
  private async prolong(pass: { expiresAt: number }): Promise<void> {
    if (this.marks.size === 0) return;
    const { signal } = (this.allUsed ??= new AbortController());
    for (;;) {
      await pause(START_WITHIN_MS / 3, signal);
      if (signal.aborted) return;
      const sentAt = now();
      const writes = Array.from(this.marks.values(), ({ id, period }) =>
        update('throttle_mark', { id, ...latestStart(period) }),
      );
      if (!(await this.correct(writes)) || now() > pass.expiresAt) return;
      pass.expiresAt = sentAt + START_WITHIN_MS;
    }
  }

  private use(groupId: string, hasStarted: boolean): void {
    for (const mark of hasStarted ? [this.marks.get(WHOLE), this.marks.get(groupId)] : []) if (mark) mark.started++;
    this.unused--;
    this.correctIfDone();
  }

  private correctIfDone(): void {
    if (this.unused > 0 || this.marks.size === 0) return;
    this.allUsed?.abort();
    void this.correct(this.corrections());
  }

  private corrections(): Write[] {
    return Array.from(this.marks.values(), ({ id, started }) =>
      started > 0 ? update('throttle_mark', { id, starts: started, marked_at: NOW }) : remove('throttle_mark', { id }),
    );
  }
}

/** The times of a mark whose starts are yet to happen. */
function latestStart(period: number): { marked_at: number; expires_at: number } {
  return { marked_at: START_WITHIN_MS, expires_at: START_WITHIN_MS + period };
}
