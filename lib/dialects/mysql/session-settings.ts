/** How long a statement on a connection of our own waits for a row's lock. */
export const LOCK_WAIT_SECONDS = 5;

/** The mode of our own sessions. A migration uses it too, since procedures keep the mode in which they were created. */
export const SQL_MODE = `'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'`;
