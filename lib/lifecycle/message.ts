import type { FinalState } from '../contracts/message';

/** What the rules need to know of a message that waits or runs. */
export interface Unfinished {
  readonly id: string;
  readonly stream: string;
  readonly type: string;
  readonly orderingKey: string | null;
  /** Includes the current claim, if there is one. */
  readonly attempts: number;
  /** The token of the current claim. It stays on the message after the lease has run out. */
  readonly token: string | null;
  readonly owner: string | null;
  /** Whether the current claim counts as an attempt if its worker vanishes. A prefetched claim does not. */
  readonly charged: boolean;
  /** Whether an earlier claim vanished with its worker, and no attempt has failed in the ordinary way since. */
  readonly recovered: boolean;
}

/** What the rules need to know of a message that has ended. */
export interface Finished {
  readonly id: string;
  readonly stream: string;
  readonly type: string;
  readonly state: FinalState;
  /** The ordering key that this Failed message blocks. */
  readonly blocksKey: string | null;
}
