import type { Change } from '../lifecycle/change';
import type { Connection } from './connection';
import type { Selection } from './selection-fields';
import type { Condition, Sql } from './sql';
import { addTables, type Table, type TableDefinitions } from './tables';
import type { Write } from './writes';

/** A table whose rows belong to a message, and are deleted with it. */
export interface Attachment {
  readonly table: Table;
  /** The column that holds the message's id. It must lead an index. */
  readonly by: string;
  /** Limits the deletion to some of the rows. The feature then has to remove the others itself. */
  readonly where?: Write['where'];
}

/** What a feature adds to storage. Storage itself names no feature, and none of their tables. */
export interface StorageExtension {
  readonly tables: TableDefinitions;
  readonly attachments?: readonly Attachment[];
  /**
   * Hears of what is about to happen to messages, such as a `finish` or an `erase`, in the transaction that has locked
   * them. The writes that it resolves with commit together with those changes. That transaction may be an
   * application's, which can stay open for long, so the hook should only read and insert, and wait for no lock.
   *
   * Two things never pass through here: the plain success of a message that no `SettlementEffects` were given for, and a
   * change that someone makes by hand. A feature that needs to know of those must have a task that looks for them.
   */
  onChanges?(connection: Connection, changes: readonly Change[]): Promise<Write[]>;
  /** Conditions for the fields that the feature adds to `Selection`. Each lists the ids that `id` may be. */
  select?(sql: Sql, id: string, selection: Selection): Condition[];
  /** A condition that the finished message with this id must meet before retention may delete it. */
  canPurge?(sql: Sql, id: string): string;
  /** A condition that the message with this id must meet for an operator's retry to apply to it. */
  canRetry?(sql: Sql, id: string): string;
  /** A condition that the message with this id must meet for its time in the queue to count as lag. */
  countsAsLag?(sql: Sql, id: string): string;
}

const extensions: StorageExtension[] = [];

/**
 * Adds a feature to the storage of every host in the process. The features are the same for all hosts, so
 * `messaging/features.ts` calls this once for each when it is loaded.
 */
export function extendStorage(extension: StorageExtension): void {
  addTables(extension.tables);
  extensions.push(extension);
}

export function storageExtensions(): readonly StorageExtension[] {
  return extensions;
}

/** What all features ask of the message with this id, for one purpose. */
export function featureConditions(purpose: 'canPurge' | 'canRetry' | 'countsAsLag', sql: Sql, id: string): Condition[] {
  return extensions.map((extension) => extension[purpose]?.(sql, id));
}
