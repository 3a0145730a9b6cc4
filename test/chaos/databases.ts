// All in which a run differs between databases.
import { DataSource, type ObjectLiteral } from 'typeorm';
import { startLocalMysql, startLocalPostgres, type LocalPostgres } from '../launcher';
import { STATEMENT } from '../support/postgres-statements';
import { COMMIT, type Trigger } from '../support/proxy';
import { optionsOf, portable } from './contracts';

export type Server = Omit<LocalPostgres, 'promote'>;

/** Runs a statement on a connection whose network is never broken. */
export type Direct = <Row = ObjectLiteral>(sql: string, values?: unknown[]) => Promise<Row[]>;

export interface Database {
  start(): Promise<Server>;
  /** Copies a running server and follows it. Runs have failovers where this exists. */
  startStandby?(primary: Server): Promise<LocalPostgres>;
  /**
   * `effect` has no unique key: a second write must be seen by the checker, not refused by the database. `trespass` records
   * each claim that is ended by a process other than its owner. Attempt numbers alone would miss some, because a
   * prefetched claim that vanishes is not counted. A worker's `instanceId` starts with the name of its sessions.
   */
  setUp: string[];
  /** Gives the URL with which a child's sessions have its name. */
  admit(direct: Direct, url: string, name: string): Promise<string>;
  /** Ends a child's sessions, and resolves with how many. */
  terminate(direct: Direct, name: string): Promise<number>;
  table(name: string): string;
  /** What a worker sends to commit, to claim and to acknowledge. */
  triggers: Trigger[];
}

const PRODUCER = 'CREATE TABLE producer (name varchar(40) PRIMARY KEY, committed integer NOT NULL DEFAULT 0)';

const settings = { autovacuum_naptime: '2s', max_wal_size: '128MB', wal_keep_size: '256MB' };

const postgres: Database = {
  start: () => startLocalPostgres({ settings }),
  startStandby: ({ url }) => startLocalPostgres({ settings, standbyOf: url }),
  setUp: [
    PRODUCER,
    `CREATE TABLE intent (uid text PRIMARY KEY, type text NOT NULL, message_id uuid NOT NULL, ordering_key text,
      position integer NOT NULL, echoes boolean NOT NULL, idempotency_key text)`,
    `CREATE INDEX ON intent (message_id) WHERE type = 'keyed'`,
    `CREATE TABLE effect (position bigserial, type text NOT NULL, uid text NOT NULL, message_id uuid NOT NULL,
      attempt integer NOT NULL, drawn integer)`,
    'CREATE TABLE trespass (message_id uuid NOT NULL, owner text NOT NULL, trespasser text NOT NULL)',
    `CREATE FUNCTION record_trespass() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
      IF NEW.token IS NULL THEN
        INSERT INTO public.trespass VALUES (OLD.id, OLD.owner, current_setting('application_name'));
      END IF;
      RETURN NULL;
    END $$`,
    `CREATE TRIGGER watch AFTER DELETE OR UPDATE OF token ON outbox.pending FOR EACH ROW
      WHEN (split_part(OLD.owner, '.', 1) <> current_setting('application_name')) EXECUTE FUNCTION record_trespass()`,
  ],
  admit: async (_, url) => url,
  terminate: async (direct, name) =>
    (await direct('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1', [name])).length,
  table: (name) => `outbox.${name}`,
  triggers: [COMMIT, STATEMENT.claimOfAnyRelease, STATEMENT.acknowledge],
};

const USER = `SUBSTRING_INDEX(USER(), '@', 1)`;
const watch = (event: string, condition = 'TRUE') =>
  `CREATE TRIGGER watch_${event} AFTER ${event} ON outbox_pending FOR EACH ROW
    IF ${condition} AND SUBSTRING_INDEX(OLD.owner, '.', 1) <> ${USER} THEN
      INSERT INTO trespass VALUES (OLD.id, OLD.owner, ${USER});
    END IF`;

/** Each child is a user, with rights on the one database. */
const mysql = (flavour: 'mysql' | 'mariadb'): Database => ({
  async start() {
    const server = await startLocalMysql(flavour);
    const admin = await new DataSource(optionsOf(server.url)).initialize();
    await admin.query('CREATE DATABASE chaos').finally(() => admin.destroy());
    return { ...server, url: server.url.replace('/mysql?', '/chaos?') };
  },
  setUp: [
    PRODUCER,
    `CREATE TABLE intent (uid varchar(99) PRIMARY KEY, type varchar(99) NOT NULL, message_id char(36) NOT NULL,
      ordering_key text, position integer NOT NULL, echoes boolean NOT NULL, idempotency_key text, KEY (message_id))`,
    `CREATE TABLE effect (position serial, type text NOT NULL, uid text NOT NULL, message_id char(36) NOT NULL,
      attempt integer NOT NULL, drawn integer)`,
    'CREATE TABLE trespass (message_id char(36) NOT NULL, owner text NOT NULL, trespasser text NOT NULL)',
    watch('DELETE'),
    watch('UPDATE', 'NEW.token IS NULL'),
  ],
  async admit(direct, text, name) {
    const url = new URL(text);
    await direct(`CREATE USER ${name} IDENTIFIED BY $1`, [url.password]);
    await direct(`GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON chaos.* TO ${name}`);
    return Object.assign(url, { username: name }).href;
  },
  async terminate(direct, name) {
    const sessions = await direct('SELECT id AS id FROM information_schema.processlist WHERE user = $1', [name]);
    // A session may have ended meanwhile.
    for (const { id } of sessions) await direct(`KILL ${id}`).catch(() => undefined);
    return sessions.length;
  },
  table: (name) => `outbox_${name}`,
  triggers: [COMMIT, 't.key_id = NULL', 'INSERT INTO `outbox_outcome`'],
});

export const DATABASES = { postgres, mysql: mysql('mysql'), mariadb: mysql('mariadb') };

export function directOn(dataSource: DataSource): Direct {
  return (sql, values) => dataSource.query(portable(dataSource, sql), values);
}
