import { setTimeout as sleep } from 'node:timers/promises';
import type { QueryRunner } from 'typeorm';
import { MessagingError } from '../contracts/errors';
import type { Script } from './schema-files';

/** The longest that an upgrade waits for one lock. The wait is short, since other sessions queue behind it. */
export const LOCK_WAIT_MS = 200;

/** How long an upgrade that could not get its locks pauses before it tries again. */
export const PAUSE_MS = 250;
/** How long an upgrade keeps trying to get its locks. */
export const GIVE_UP_AFTER_MS = 10_000;

/** A transaction of another session that is in a migration's way. */
export interface LockHolder {
  /** An id that tells the transaction from later ones of the same session. */
  readonly transaction: string;
  readonly session: number;
  /**
   * The user, the program and the like, as far as the server shows them. Never a statement, which may hold a payload.
   */
  readonly details: string;
}

/** The steps of one transaction of a migration. */
export interface MigrationSteps {
  /** Waits for other migrations of this schema, and keeps them out until the transaction ends. */
  takeMigrationLock(): Promise<void>;
  version(): Promise<number>;
  run(sql: string): Promise<void>;
  /** Runs `work` with no lock waited for longer than {@link LOCK_WAIT_MS}. */
  withShortLockWaits<T>(work: () => Promise<T>): Promise<T>;
}

/** What a migration needs of a database. */
export interface MigrationTarget {
  poolSize(): number;
  /**
   * Checks the server's version, and runs `work` in a transaction: on the runner if there is one, else on the pool. In
   * a runner's open transaction it is a savepoint, which is rolled back if `work` fails or `keep` is false.
   */
  transaction<T>(
    runner: QueryRunner | undefined,
    work: (steps: MigrationSteps) => Promise<T>,
    keep?: boolean,
  ): Promise<T>;
  /** Who has locks on these tables now. */
  holders(runner: QueryRunner | undefined, tables: readonly string[]): Promise<LockHolder[]>;
  /** Whether the error says that a lock was not granted. */
  isBusy(error: unknown): boolean;
  /** Whether the error says that the role or the server allows no such change. */
  isRefusal(error: unknown): boolean;
  /** Present where the database can build an index without keeping writers out. */
  readonly indexer?: {
    /** Whether an ordinary build on these tables would keep writers out for too long. */
    isSlow(tables: readonly string[]): Promise<boolean>;
    /** Whether this is a script that {@link build} can stand in for. */
    accepts(script: Script): boolean;
    build(script: Script): Promise<void>;
  };
}

/**
 * Repeats an attempt at a schema change until it resolves with true. The pause between attempts lets through the
 * sessions that have queued behind the last one. Resolves with false if {@link GIVE_UP_AFTER_MS} has passed without
 * success.
 */
export async function retryWhileLocked(attempt: () => Promise<boolean>): Promise<boolean> {
  const deadline = performance.now() + GIVE_UP_AFTER_MS;
  while (!(await attempt())) {
    if (performance.now() > deadline) return false;
    await sleep(PAUSE_MS);
  }
  return true;
}

/** The error of an upgrade that gave up. */
export function lockedOut(schema: string, tables: readonly string[], holders: readonly LockHolder[]): MessagingError {
  const who = holders.map(({ session, details }) => `session ${session}${details && ` (${details})`}`).join(', ');
  return new MessagingError(
    `The schema '${schema}' was not upgraded, since the locks for ${tables.join(', ') || 'it'} are held by ` +
      `${who || 'sessions that the server does not show to this role'}. ` +
      'It still works as it is. Run the migration again when those transactions have ended.',
  );
}
