import { DEADLOCK, LOCK_TIMEOUT } from '../../drivers/mysql-errors';
import { pause } from '../../support/waiting';
import { LOCK_WAIT_MS, lockedOut, retryWhileLocked } from '../migration-target';
import { hasErrno, INTERRUPTED } from './errors';
import { SHORT_LOCK_WAIT, type Step } from './scripts';
import type { StatementSender } from './statement-sender';

// DDL needs an exclusive metadata lock, which it cannot get while an open transaction has used the table or procedure.
// While the DDL waits, all other users queue behind it. The server's own limit on that wait is a second at the least,
// so a second connection interrupts the statement sooner. After a pause, in which the queue gets through, it is sent
// again.

/** Applies steps on `sender`. `sendBeside` uses another connection of the same user. */
export async function applySteps(
  schemaName: string,
  steps: readonly Step[],
  sender: StatementSender,
  sendBeside: StatementSender['send'],
): Promise<void> {
  const [, answer] = await sender.send([`SET ${SHORT_LOCK_WAIT}`, 'SELECT CONNECTION_ID() AS session']);
  const { session } = answer!.rows[0] as { session: number };

  /** A procedure's DROP and CREATE go in one round trip, since callers fail while the procedure is missing. */
  async function tryStep({ statements }: Step): Promise<boolean> {
    const ended = new AbortController();
    // If the second connection fails, the server's limit still holds.
    const watch = interruptIfWaiting(session, sendBeside, ended.signal).catch(() => undefined);
    try {
      await sender.send(statements);
      return true;
    } catch (error) {
      if (hasErrno(error, [LOCK_TIMEOUT, DEADLOCK, INTERRUPTED])) return false;
      throw error;
    } finally {
      ended.abort();
      // A late interruption must not hit the next step.
      await watch;
    }
  }

  for (const step of steps) {
    const isApplied = await retryWhileLocked(() => tryStep(step));
    if (!isApplied) throw lockedOut(schemaName, step.procedure ? [step.procedure] : [], []);
  }
}

/**
 * Interrupts the session's statement whenever it is found waiting for a lock. MySQL's CREATE PROCEDURE is left to wait:
 * its DROP has run by then, so the callers that queue behind it would find no procedure.
 */
async function interruptIfWaiting(session: number, send: StatementSender['send'], ended: AbortSignal): Promise<void> {
  for (;;) {
    await pause(LOCK_WAIT_MS, ended);
    if (ended.aborted) return;
    const [waiting] = await send([
      `SELECT 1 AS one FROM information_schema.processlist WHERE id = ${session} AND state LIKE 'Waiting for%lock'
        AND (info NOT LIKE 'CREATE%PROCEDURE%' OR VERSION() LIKE '%MariaDB%')`,
    ]);
    if (waiting!.rows.length > 0) await send([`KILL QUERY ${session}`]);
  }
}
