import type { CancelAllResult } from '../contracts/queue';
import type { SkipCode } from '../contracts/workflows';
import type { Connection, Connections } from '../storage/connection';
import type { MessageDetails, MessageSummary } from './message-contract';

/** The due messages of one stream and type that a feature holds back on purpose, so that their wait is no lag. */
export interface HeldBack {
  readonly stream: string;
  readonly type: string;
  readonly count: number;
  /** When the oldest of the held messages fell due, by the database's clock. */
  readonly oldestAt?: number;
  /** Since when the oldest due message that is not held back could have started. Undefined if all are held back. */
  readonly oldestFreeAt?: number;
}

/** What a feature adds to the queries and actions that operators have for all messages. `Admin` names no feature's table. */
export interface AdminExtension {
  /** What `admin.get` shows beside the message itself. */
  details?(connection: Connection, message: MessageDetails): Promise<Partial<MessageDetails>>;
  /** Adds to the messages of a page of `admin.list`. */
  summaries?(connection: Connection, messages: MessageSummary[]): Promise<MessageSummary[]>;
  /** What the feature holds back, for `depth`, `overview` and `health`. */
  heldBack?(connection: Connection): Promise<HeldBack[]>;
  /**
   * Runs in the transaction of a retry, with the messages that the retry has locked. Resolves with the messages that
   * must be skipped, each with its reason, and writes whatever the retry of the others needs.
   */
  reviewRetry?(connection: Connection, ids: readonly string[]): Promise<ReadonlyMap<string, SkipCode>>;
  /**
   * Runs after a cancel by ids has skipped some messages. It gets all the ids, and cancels what only the feature can.
   */
  cancelSkipped?(ids: readonly string[]): Promise<CancelAllResult>;
  readonly erasure?: ErasureExtension;
}

/** Leads `admin.erase` to the copies that a feature makes of a message's data. */
export interface ErasureExtension {
  /**
   * Finds the messages that must be erased before the given ones. Maps the id of each to the given id that leads to it.
   */
  dependantsOf(connection: Connection, ids: readonly string[]): Promise<Map<string, string>>;
  /** Finds the messages that quote data of the given finished messages, and that can be found only through those. */
  quotersOf(connection: Connection, ids: readonly string[]): Promise<string[]>;
  /** Removes all that the feature keeps of these finished messages, just before they are deleted. */
  forget(connections: Connections, ids: readonly string[]): Promise<void>;
}
