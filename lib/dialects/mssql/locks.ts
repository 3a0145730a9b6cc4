import { LOCK_DEADLOCK } from './errors';

/**
 * Takes an application lock, so that writers of one name wait for each other's commit. A range lock would also hold up
 * the writers of neighbouring names. The batch must declare `@status`. sp_getapplock reports a deadlock without rolling
 * back, so this SQL throws.
 */
export function waitForLock(name: string): string {
  return `EXEC @status = sp_getapplock @Resource = ${name}, @LockMode = 'Exclusive', @LockOwner = 'Transaction';
    IF @status = -3 THROW ${LOCK_DEADLOCK}, N'The transaction was deadlocked on a key or a schedule. Run it again.', 1;
    IF @status < 0 THROW 51222, N'The lock on a key or a schedule was not granted in time.', 1;`;
}
