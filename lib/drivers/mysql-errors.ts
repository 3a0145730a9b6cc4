// The server's numbers for the errors that are told apart.

export const LOCK_TIMEOUT = 1205;
export const DEADLOCK = 1213;
/** A statement has lost a race. 1020 is MariaDB's refusal to lock a row that has changed since the snapshot. */
export const CONFLICT = [DEADLOCK, LOCK_TIMEOUT, 1020];
/** The refusals under read_only, in a read-only transaction, and under innodb_read_only. */
export const READ_ONLY = [1290, 1792, 1015, 1036, 1836, 1874];
/** A full disk or table, no memory, a shutdown, a broken or killed connection, and a node that has left its cluster. */
export const TROUBLE = [1021, 1037, 1041, 1047, 1053, 1114, 1152, 1158, 1159, 1160, 1161, 1180, 1927, 3100, 4031];
