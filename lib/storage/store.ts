import type { QueryRunner } from 'typeorm';
import { SchemaError } from '../core/errors';
import type { CancelResult } from '../core/message';
import type { AdminStore } from './admin-store';
import type { NewMessage } from './records';
import type { ScheduleStore } from './schedule-store';
import type { WorkerIdentity, WorkerStore } from './worker-store';

/** The schema version that this code needs. Later versions only add, so a newer one is accepted. */
export const SCHEMA_VERSION = 1;

/** A transaction that belongs to the application or to a handler. */
export interface CallerTransaction {
  readonly runner: QueryRunner;
  /** Throws once the transaction is ending. Call it just before sending each statement, with no await in between. */
  assertLive(): void;
}

/** Where a statement runs: in a caller's transaction, or by itself on the application's pool. */
export type Session = CallerTransaction | 'autocommit';

/** What a commit tells workers: the name of a stream that has work, or {@link CANCEL_SIGNAL}. */
export type Signal = string;

/** No stream has the empty name. */
export const CANCEL_SIGNAL: Signal = '';

/** Creates and upgrades the tables. */
export interface SchemaStore {
  /** 0 if there are no tables. */
  version(): Promise<number>;
  /** Applies the missing steps up to `to` under a lock: in the runner's transaction if it has one, else in its own. */
  migrate(to: number, runner?: QueryRunner): Promise<void>;
  /** For tests: the schema's clock runs on from this instant, for every connection. With none it is the real one again. */
  setClock(at?: number): Promise<void>;
  /** For tests: deletes every row but the version. */
  clear(): Promise<void>;
}

/**
 * One database dialect. Each operation is atomic, times come from the database's clock, and policy stays above.
 * Parameters hold payloads, so they must reach neither TypeORM's logger nor an error.
 */
export interface Store {
  readonly schema: SchemaStore;
  readonly schedules: ScheduleStore;
  readonly admin: AdminStore;
  /** Writes all or none. Resolves with an id for each, which for a `key` that already waits is that message's. */
  enqueue(session: Session, messages: readonly NewMessage[]): Promise<string[]>;
  /** Ends a waiting message, or one that is Failed and blocks its key. For a running one it leaves a request. */
  cancel(session: Session, id: string): Promise<CancelResult>;
  /** Tells workers in other processes, where the database can. */
  announce(signals: readonly Signal[]): Promise<void>;
  /** How many connections the application's pool may hold. */
  poolSize(): number;
  /** Ends a runner's connection without waiting for what it is doing, which rolls back its transaction. */
  discard(runner: QueryRunner): Promise<void>;
  /** Opens the connections that a worker keeps to itself. */
  openWorker(identity: WorkerIdentity): Promise<WorkerStore>;
}

/** The error for tables that are missing, or that are at the given older version. */
export function missingSchema(schema: string, cause?: unknown, version = 0): SchemaError {
  const problem =
    version === 0
      ? `The schema '${schema}' does not hold the tables of typeorm-outbox`
      : `The schema '${schema}' is at version ${version}, and version ${SCHEMA_VERSION} is needed`;
  const fix = `Run messaging.migrate(), or add messagingMigration({ to: ${SCHEMA_VERSION} }) to your TypeORM migrations`;
  return new SchemaError(`${problem}. ${fix}.`, cause === undefined ? undefined : { cause });
}
