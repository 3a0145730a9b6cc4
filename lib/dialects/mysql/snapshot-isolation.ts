import type { Result } from '../../drivers/mysql-statement';

// With innodb_snapshot_isolation, MariaDB rolls a whole transaction back when it locks a row that has changed since its
// snapshot. Our statements mean to lock the latest version of a row, such as a key that another caller has just taken.
// So the setting is off for each of them, and stays as it is for the application's own statements.

type Send = (sql: string) => Promise<Result[]>;

/** Gives a row if the server has the setting. The statement reads no table, so it begins no snapshot. */
export const FIND_SETTING = `SHOW SESSION VARIABLES LIKE 'innodb_snapshot_isolation'`;
export const SETTING_OFF = 'innodb_snapshot_isolation = OFF';

/** A SELECT may lock too, by FOR UPDATE or under SERIALIZABLE. */
const MAY_LOCK = /^(\(|SELECT|WITH|INSERT|UPDATE|DELETE|REPLACE|CALL)/;

const hasSetting = new WeakMap<object, boolean>();

/**
 * Sends one statement on a connection of the application's, whose session must keep its settings. `pool` stands for its
 * server.
 */
export async function sendWithoutSnapshotIsolation(pool: object, sql: string, send: Send): Promise<Result[]> {
  if (!MAY_LOCK.test(sql)) return send(sql);
  if (!hasSetting.has(pool)) hasSetting.set(pool, (await send(FIND_SETTING))[0]!.rows.length > 0);
  return send(hasSetting.get(pool) ? `SET STATEMENT ${SETTING_OFF} FOR ${sql}` : sql);
}
