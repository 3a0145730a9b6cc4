// MySQL tells a client less than a `TransactionMonitor` needs. A successful answer has a flag that says whether a
// transaction is open, but not how the last one ended, and an error has no such flag at all. The server also ends a
// transaction by itself: it commits before DDL, and rolls back at a deadlock. So this monitor reads the first words of
// each statement beside its answer, and after an error it sends a statement that does nothing, only to see the flag.
//
// For example, a handler's UPDATE fails with a lock timeout. Whether that has ended the transaction depends on the
// server's settings, so `inTransaction` becomes undefined and the probe is queued. If the probe's answer has no open
// transaction, the monitor records a rollback, and replaces the handler's further statements by one that fails.
import { requireFields, requireMethods } from './internals';
import { CONFLICT, DEADLOCK, READ_ONLY, TROUBLE } from './mysql-errors';
import { sendText, type Result } from './mysql-statement';
import { destroyConnection, type Command, type Connection, type Mysql2, type Packet } from './mysql2';
import type { TransactionEnd, TransactionMonitor } from './transaction-monitor';

/** The bit of the protocol's status word that is set while a transaction is open. */
const SERVER_STATUS_IN_TRANS = 1;

/** Matches a statement that begins with these words, after any spaces and comments. */
const startingWith = (words: string): RegExp => new RegExp(`^(?:\\s|/\\*.*?\\*/|(?:-- |#).*\\n)*(?:${words})\\b`, 'i');
const BEGIN = startingWith('START\\s+TRANSACTION|BEGIN(?!\\s+NOT)');
const COMMIT = startingWith('COMMIT');
const ROLLBACK = startingWith('ROLLBACK');
const ROLLBACK_TO_SAVEPOINT = startingWith('ROLLBACK(?:\\s+WORK)?\\s+TO');
/** The server commits before it runs one of these, and so even if the statement fails. */
const DDL = startingWith('CREATE|ALTER|DROP|RENAME|TRUNCATE|GRANT|REVOKE|LOCK|ANALYZE|OPTIMIZE');

/** A statement that does nothing. Its answer says whether a transaction is open. */
export const PROBE = 'DO 0';

const failWith = (why: string): string => `SIGNAL SQLSTATE '40000' SET MESSAGE_TEXT = '${why}'`;
const HALF_WRITTEN = failWith(
  'A write of typeorm-outbox has failed part-way, so this transaction must be rolled back.',
);
const ROLLED_BACK = failWith('The transaction of this handler has been rolled back.');

/** What mysql2 makes of an answer that has no rows. */
interface ResultHeader {
  readonly serverStatus?: number;
  readonly affectedRows?: number;
}

const monitors = new WeakMap<Connection, ConnectionMonitor>();

/** The monitor of a connection. It starts to listen at the first call, and knows nothing of earlier answers. */
export function monitorOf(mysql: Mysql2, connection: Connection): ConnectionMonitor {
  if (!monitors.has(connection)) monitors.set(connection, new ConnectionMonitor(mysql, connection));
  return monitors.get(connection)!;
}

/** Follows what the server says on one connection, for as long as the connection lives. */
export class ConnectionMonitor {
  /** As of the last answer, and undefined after an error. With autocommit off, any statement makes it true again. */
  inTransaction: boolean | undefined;
  /** Whether the transaction that was last begun has ended. */
  hasEnded = false;
  isBroken = false;
  wasReadOnly = false;
  /** While this is set, every statement but a rollback is refused, as PostgreSQL does after an error. */
  isRollbackOnly = false;
  /** The handler's transaction that is being monitored on this connection, if there is one. */
  transaction: MysqlTransactionMonitor | undefined;
  /** How the transaction has ended, if the next answer shows that the last error ended it. */
  private endAfterError: TransactionEnd | undefined;

  constructor(
    private readonly mysql: Mysql2,
    private readonly connection: Connection,
  ) {
    requireMethods('mysql2', 'Connection', connection, ['addCommand', 'release', 'destroy']);
    const addCommand = connection.addCommand.bind(connection);
    connection.addCommand = (command) => addCommand(this.follow(command));
    // A connection that would refuse its next borrower's writes must not go back to the pool.
    const release = connection.release.bind(connection);
    connection.release = () => (this.wasReadOnly || this.isRollbackOnly ? destroyConnection(connection) : release());
    const onBroken = (): void => void (this.isBroken = true);
    connection.prependListener('error', onBroken).prependListener('end', onBroken);
  }

  /**
   * Sends a statement only if the transaction is still open when the connection gets to it, since a statement that is
   * queued before it may end the transaction. Resolves with undefined if the transaction has ended.
   */
  async sendInTransaction(sql: string): Promise<Result[] | undefined> {
    for (;;) {
      let isSent = false;
      const results = await sendText(this.mysql, this.connection, sql, (command) => {
        this.keepOutOfPipeline(command);
        const execute = command.execute.bind(command);
        command.execute = (packet, connection) => {
          if (!packet) {
            // Unless the transaction is known to be open, the probe goes in the statement's place, and we look again.
            isSent = this.inTransaction === true && !this.hasEnded;
            if (!isSent) command.sql = PROBE;
          }
          return execute(packet, connection);
        };
      });
      if (isSent) return results;
      if (this.hasEnded) return undefined;
    }
  }

  /** With the option `pipelining`, mysql2 would send the command before the answers to the earlier ones have come. */
  private keepOutOfPipeline(command: Command): void {
    if (!this.connection.config.pipelining) return;
    requireFields('mysql2', 'Query', command, ['_pipelinable']);
    command._pipelinable = false;
  }

  /** Hooks into a command, so that the monitor sees its text just before it is sent, and each packet of its answer. */
  private follow(command: Command): Command {
    const execute = command.execute.bind(command);
    let header: ResultHeader | undefined;
    // This event is emitted for streamed rows too. In an answer that has no EOF packet, the last one is the header.
    command.on('result', (result: ResultHeader) => (header = result));
    command.execute = (packet, connection) => {
      const isError = packet?.isError();
      if (!packet) this.refuseIfNeeded(command);
      else if (isError) this.onError(command.sql ?? '', errnoOf(packet));
      const eofStatus = packet && statusOfEof(packet);
      const isDone = execute(packet, connection);
      const status = eofStatus ?? header?.serverStatus;
      if (isDone && status !== undefined && !isError) {
        const hasWritten = eofStatus === undefined && Boolean(header?.affectedRows);
        this.onAnswer(command.sql ?? '', status, hasWritten);
      }
      return isDone;
    };
    return command;
  }

  /** Replaces a statement that must not run by one that fails, so that its sender gets an ordinary error. */
  private refuseIfNeeded(command: Command): void {
    const isRolledBack = this.transaction?.endedAs === 'rolledBack';
    if (!this.isRollbackOnly && !isRolledBack) return;
    const { sql } = command;
    if (sql === undefined || sql === PROBE || ROLLBACK.test(sql)) return;
    if (!isRolledBack) command.sql = HALF_WRITTEN;
    // A statement that was queued behind the one that lost a deadlock would commit by itself.
    else if (this.transaction!.wasEndedByServer) command.sql = ROLLED_BACK;
  }

  private onError(sql: string, errno: number): void {
    const { transaction } = this;
    this.wasReadOnly ||= READ_ONLY.includes(errno);
    if (transaction) {
      transaction.wasRefused ||= READ_ONLY.includes(errno) || TROUBLE.includes(errno);
      transaction.hasConflict ||= CONFLICT.includes(errno);
    }
    if (this.inTransaction === false || sql === PROBE) return;
    this.inTransaction = undefined;
    this.endAfterError ??= DDL.test(sql) ? 'committed' : 'rolledBack';
    if (errno === DEADLOCK) this.recordEnd(this.endAfterError);
    // The sender has yet to hear of the error, so the probe is queued before whatever is sent in answer to it.
    if (!TROUBLE.includes(errno)) sendText(this.mysql, this.connection, PROBE).catch(() => undefined);
  }

  private onAnswer(sql: string, status: number, hasWritten: boolean): void {
    if (this.transaction?.endedAs) this.transaction.hasLateWrites ||= hasWritten;
    this.inTransaction = (status & SERVER_STATUS_IN_TRANS) !== 0;
    const isRollback = ROLLBACK.test(sql);
    const isBegin = BEGIN.test(sql);
    // BEGIN commits the transaction before it, and AND CHAIN begins another, so neither end shows in the status.
    if (isRollback && !ROLLBACK_TO_SAVEPOINT.test(sql)) this.recordEnd('rolledBack', { isRollbackStatement: true });
    else if (isBegin || COMMIT.test(sql)) this.recordEnd('committed');
    else if (!this.inTransaction) this.recordEnd(this.endAfterError ?? 'committed');
    this.endAfterError = undefined;
    if (isRollback) this.isRollbackOnly = false;
    if (isBegin) this.hasEnded = false;
  }

  private recordEnd(end: TransactionEnd, { isRollbackStatement = false } = {}): void {
    this.hasEnded = true;
    const { transaction } = this;
    if (!transaction) return;
    if (isRollbackStatement) transaction.wasEndedByServer = false;
    else if (!transaction.endedAs) transaction.wasEndedByServer = true;
    transaction.endedAs ??= end;
  }
}

/** An error packet is a marker byte and then the number. */
function errnoOf({ buffer, offset }: Packet): number {
  return buffer.readUInt16LE(offset + 1);
}

/** An EOF packet, which ends a set of rows, is a marker byte, two bytes that count warnings, and the status word. */
function statusOfEof(packet: Packet): number | undefined {
  return packet.isEOF() && packet.end - packet.offset >= 5 ? packet.buffer.readUInt16LE(packet.offset + 3) : undefined;
}

/** The findings on one transaction. The connection's monitor fills in its fields. */
export class MysqlTransactionMonitor implements TransactionMonitor {
  endedAs: TransactionEnd | undefined;
  hasLateWrites = false;
  hasConflict = false;
  /** Whether the server has refused a statement for a reason of its own. */
  wasRefused = false;
  /** Whether the transaction has ended and no ROLLBACK has been sent since, so that the handler may not know of it. */
  wasEndedByServer = false;

  constructor(private readonly connection: ConnectionMonitor) {
    connection.transaction = this;
  }

  get hasTrouble(): boolean {
    return this.wasRefused || this.connection.isBroken;
  }

  get isReusable(): boolean {
    const { inTransaction, isBroken, wasReadOnly } = this.connection;
    return inTransaction === false && !isBroken && !wasReadOnly;
  }

  /** After an error, only the answer to a probe tells whether the transaction has survived. */
  async assertCommittable(): Promise<void> {
    if (this.connection.inTransaction === undefined) await this.connection.sendInTransaction(PROBE);
  }

  stop(): void {
    if (this.connection.transaction === this) this.connection.transaction = undefined;
  }
}
