/** The server takes no writes, as the old primary after a failover. */
export const READ_ONLY = '25006';
/** A statement has lost a race under a stricter isolation level than READ COMMITTED. */
export const CONFLICT = '40001';
/** SQLSTATE classes: connection, resources, a server that is going down, and its own I/O. */
export const TROUBLE = /^(08|53|57P|58)/;
