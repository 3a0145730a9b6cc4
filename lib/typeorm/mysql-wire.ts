import { CONFLICT, DEADLOCK, READ_ONLY, TROUBLE } from '../drivers/mysql-errors';
import { requireMethods } from './assumptions';
import { sever, type Command, type Connection, type Mysql2, type Packet } from '../drivers/mysql2';
import { sendText, type Result } from '../drivers/mysql-statement';
import type { Witness } from './witness';

const IN_TRANSACTION = 1;

const start = (words: string): RegExp => new RegExp(`^(?:\\s|/\\*.*?\\*/|(?:-- |#).*\\n)*(?:${words})\\b`, 'i');
const BEGINS = start('START\\s+TRANSACTION|BEGIN(?!\\s+NOT)');
const COMMITS = start('COMMIT');
const ROLLS_BACK = start('ROLLBACK');
const TO_SAVEPOINT = start('ROLLBACK(?:\\s+WORK)?\\s+TO');
/** These commit before they run, and so even if they fail. */
const DDL = start('CREATE|ALTER|DROP|RENAME|TRUNCATE|GRANT|REVOKE|LOCK|ANALYZE|OPTIMIZE');

/** Does nothing, but its answer says whether a transaction is open, which that of an error does not. */
export const PROBE = 'DO 0';

const refusal = (why: string): string => `SIGNAL SQLSTATE '40000' SET MESSAGE_TEXT = '${why}'`;
const HALF_WRITTEN = refusal('A write of typeorm-outbox has failed part-way, so this transaction must be rolled back.');
const ROLLED_BACK = refusal('The transaction of this handler has been rolled back.');

const wires = new WeakMap<Connection, Wire>();

/** Follows the connection from its first call on. */
export function wireOf(mysql: Mysql2, connection: Connection): Wire {
  let wire = wires.get(connection);
  if (!wire) wires.set(connection, (wire = new Wire(mysql, connection)));
  return wire;
}

/** Follows what the server says on one connection, whoever sent the statement. */
export class Wire {
  /** As of the last answer. With autocommit off, it is true again after any statement. */
  inTransaction: boolean | undefined;
  /** Whether the transaction that was last begun has ended. */
  hasEnded = false;
  isBroken = false;
  wasReadOnly = false;
  /** Set it to have all but a rollback refused, as PostgreSQL does after an error. */
  isDoomed = false;
  transaction: WitnessedTransaction | undefined;
  /** How the transaction has ended, if the next answer shows that the last error ended it. */
  private afterError: Witness['ending'];

  constructor(
    private readonly mysql: Mysql2,
    private readonly connection: Connection,
  ) {
    requireMethods('mysql2', 'Connection', connection, ['addCommand', 'release', 'destroy']);
    const [add, release] = [connection.addCommand.bind(connection), connection.release.bind(connection)];
    connection.addCommand = (command) => add(this.follow(command));
    connection.release = () => (this.wasReadOnly || this.isDoomed ? sever(connection) : release());
    const broke = (): void => void (this.isBroken = true);
    connection.prependListener('error', broke).prependListener('end', broke);
  }

  /**
   * Sends a statement only if the transaction is still open when its turn comes, since one that is queued before it may
   * end that. Resolves with undefined if it has ended.
   */
  async sendInTransaction(sql: string): Promise<Result[] | undefined> {
    for (;;) {
      let isSent = false;
      const results = await sendText(this.mysql, this.connection, sql, (command) => {
        // With `pipelining`, it would be sent before the answers to the earlier ones have come.
        Object.assign(command, { _pipelinable: false });
        const execute = command.execute.bind(command);
        command.execute = (packet, connection) => {
          if (!packet && !(isSent = this.inTransaction === true && !this.hasEnded)) command.sql = PROBE;
          return execute(packet, connection);
        };
      });
      if (isSent) return results;
      if (this.hasEnded) return undefined;
    }
  }

  private follow(command: Command): Command {
    const execute = command.execute.bind(command);
    let header: { serverStatus?: number; affectedRows?: number } | undefined;
    // It is emitted for rows too, when they are streamed. The last one of an answer that has no EOF is its header.
    command.on('result', (result: typeof header) => (header = result));
    command.execute = (packet, connection) => {
      const isError = packet?.isError();
      if (!packet) this.vet(command);
      else if (isError) this.onError(command.sql ?? '', packet);
      const eof =
        packet?.isEOF() && packet.end - packet.offset >= 5 ? packet.buffer.readUInt16LE(packet.offset + 3) : undefined;
      const isDone = execute(packet, connection);
      const status = eof ?? header?.serverStatus;
      if (isDone && status !== undefined && !isError)
        this.onAnswer(command.sql ?? '', status, eof === undefined && Boolean(header?.affectedRows));
      return isDone;
    };
    return command;
  }

  private vet(command: Command): void {
    const isRolledBack = this.transaction?.ending === 'rolledBack';
    const { sql } = command;
    if ((!this.isDoomed && !isRolledBack) || sql === undefined || sql === PROBE || ROLLS_BACK.test(sql)) return;
    // A statement that was queued behind the one that lost a deadlock would autocommit.
    if (!isRolledBack) command.sql = HALF_WRITTEN;
    else if (this.transaction!.wasEndedByServer) command.sql = ROLLED_BACK;
  }

  private onError(sql: string, { buffer, offset }: Packet): void {
    const errno = buffer.readUInt16LE(offset + 1);
    const { transaction } = this;
    this.wasReadOnly ||= READ_ONLY.includes(errno);
    if (transaction) {
      transaction.wasRefused ||= READ_ONLY.includes(errno) || TROUBLE.includes(errno);
      transaction.hasConflict ||= CONFLICT.includes(errno);
    }
    if (this.inTransaction === false || sql === PROBE) return;
    this.inTransaction = undefined;
    this.afterError ??= DDL.test(sql) ? 'committed' : 'rolledBack';
    if (errno === DEADLOCK) this.end(this.afterError);
    // It is queued before whatever is sent in answer to the error.
    if (!TROUBLE.includes(errno)) sendText(this.mysql, this.connection, PROBE).catch(() => undefined);
  }

  private onAnswer(sql: string, status: number, hasWritten: boolean): void {
    if (this.transaction?.ending) this.transaction.hasLateWrites ||= hasWritten;
    this.inTransaction = (status & IN_TRANSACTION) !== 0;
    const isRollback = ROLLS_BACK.test(sql);
    const begins = BEGINS.test(sql);
    // BEGIN commits the transaction before it, and AND CHAIN begins another, so neither shows in the status.
    if (isRollback && !TO_SAVEPOINT.test(sql)) this.end('rolledBack', false);
    else if (begins || COMMITS.test(sql)) this.end('committed');
    else if (!this.inTransaction) this.end(this.afterError ?? 'committed');
    this.afterError = undefined;
    if (isRollback) this.isDoomed = false;
    if (begins) this.hasEnded = false;
  }

  private end(ending: Witness['ending'], byServer = true): void {
    this.hasEnded = true;
    const { transaction } = this;
    if (!transaction) return;
    transaction.wasEndedByServer = byServer && (!transaction.ending || transaction.wasEndedByServer);
    transaction.ending ??= ending;
  }
}

export class WitnessedTransaction implements Witness {
  ending: Witness['ending'];
  hasLateWrites = false;
  hasConflict = false;
  wasRefused = false;
  /** Until a ROLLBACK is sent, the handler may not know. */
  wasEndedByServer = false;

  constructor(private readonly wire: Wire) {
    wire.transaction = this;
  }

  get hasTrouble(): boolean {
    return this.wasRefused || this.wire.isBroken;
  }

  get isReusable(): boolean {
    return this.wire.inTransaction === false && !this.wire.isBroken && !this.wire.wasReadOnly;
  }

  /** An error leaves it open whether the transaction has survived. */
  async assertCommittable(): Promise<void> {
    if (this.wire.inTransaction === undefined) await this.wire.sendInTransaction(PROBE);
  }

  dismiss(): void {
    if (this.wire.transaction === this) this.wire.transaction = undefined;
  }
}
