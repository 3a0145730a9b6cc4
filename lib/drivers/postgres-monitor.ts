// PostgreSQL tells a client nearly all that a `TransactionMonitor` needs. Each statement that completes is reported
// with a tag, such as COMMIT, and each round trip ends with the status of the session's transaction.
import type { Client, ClientBase } from 'pg';
import { activeQueryText } from './postgres-client';
import { CONFLICT, READ_ONLY, TROUBLE } from './postgres-errors';
import type { OwnRole } from './postgres-role';
import type { TransactionEnd, TransactionMonitor } from './transaction-monitor';

const WRITE_TAG = /^(INSERT|UPDATE|DELETE|MERGE|COPY)/;
const ROLLBACK_TO_SAVEPOINT = /\brollback\b[^;]*?\bto\b/gi;

/** By the letters with which the server reports them. */
const STATUSES = { I: 'idle', T: 'inTransaction', E: 'inFailedTransaction' } as const;
type StatusLetter = keyof typeof STATUSES;

const monitors = new WeakMap<ClientBase, ConnectionMonitor>();

/** The monitor of a connection. It starts to listen at the first call, and knows nothing of earlier answers. */
export function monitorOf(client: ClientBase): ConnectionMonitor {
  if (!monitors.has(client)) monitors.set(client, new ConnectionMonitor(client as Client));
  return monitors.get(client)!;
}

/** Follows what the server says on one connection, for as long as the connection lives. */
export class ConnectionMonitor {
  /** The status of the session as of the last answer. */
  status: (typeof STATUSES)[StatusLetter] | undefined;
  isBroken = false;
  wasReadOnly = false;
  /**
   * Whether an error suggests that the session's defaults, such as its isolation level, are no longer what they were.
   */
  defaultsMayHaveChanged = false;
  /** The handler's transaction that is being monitored on this connection, if there is one. */
  transaction: PostgresTransactionMonitor | undefined;
  /** How many ROLLBACKs the running query has completed. One query may hold several statements. */
  private rollbacks = 0;

  /** The listeners go first, so that they have run by the time that pg resolves the query. */
  constructor(private readonly client: Client) {
    const onBroken = (): void => void (this.isBroken = true);
    client.prependListener('error', onBroken).prependListener('end', onBroken);
    // The client of pg-native has no connection to listen to. It is refused where it is first used.
    (client.connection as Client['connection'] | undefined)
      ?.prependListener('commandComplete', ({ text }: { text: string }) => this.onCommandComplete(text))
      .prependListener('errorMessage', (error: { code: string; severity: string }) => this.onError(error))
      .prependListener('readyForQuery', ({ status }: { status: StatusLetter }) => this.onReady(status));
  }

  private onCommandComplete(tag: string): void {
    const { transaction } = this;
    if (!transaction) return;
    if (transaction.endedAs) {
      transaction.hasLateWrites ||= WRITE_TAG.test(tag);
    } else if (tag === 'COMMIT' || tag === 'PREPARE TRANSACTION') {
      transaction.endedAs = 'committed';
    } else if (tag === 'ROLLBACK') {
      // A rollback to a savepoint has the same tag and status as ROLLBACK AND CHAIN, and only the text tells them
      // apart. So the transaction has ended once the query has completed more rollbacks than its text has savepoints.
      const toSavepoints = activeQueryText(this.client)?.match(ROLLBACK_TO_SAVEPOINT)?.length ?? 0;
      if (++this.rollbacks > toSavepoints) transaction.endedAs = 'rolledBack';
    }
  }

  private onError({ code, severity }: { code: string; severity: string }): void {
    this.isBroken ||= severity === 'FATAL';
    this.wasReadOnly ||= code === READ_ONLY;
    this.defaultsMayHaveChanged ||= code === READ_ONLY || code === CONFLICT;
    if (!this.transaction) return;
    this.transaction.wasRefused ||= code === READ_ONLY || TROUBLE.test(code);
    this.transaction.hasConflict ||= code === CONFLICT;
  }

  private onReady(letter: StatusLetter): void {
    this.status = STATUSES[letter];
    this.rollbacks = 0;
    // A transaction that is over with no COMMIT tag was rolled back, as when its COMMIT failed on a deferred
    // constraint.
    if (this.status === 'idle' && this.transaction) this.transaction.endedAs ??= 'rolledBack';
  }
}

/** The findings on one transaction. The connection's monitor fills in its fields. */
export class PostgresTransactionMonitor implements TransactionMonitor {
  endedAs: TransactionEnd | undefined;
  hasLateWrites = false;
  hasConflict = false;
  /** Whether the server has refused a statement for a reason of its own. */
  wasRefused = false;
  private readonly connection: ConnectionMonitor;

  constructor(
    private readonly client: ClientBase,
    private readonly ownRole: OwnRole | undefined,
  ) {
    this.connection = monitorOf(client);
    this.connection.transaction = this;
  }

  get hasTrouble(): boolean {
    return this.wasRefused || this.connection.isBroken;
  }

  get isReusable(): boolean {
    const { status, isBroken, wasReadOnly } = this.connection;
    return status === 'idle' && !isBroken && !wasReadOnly;
  }

  /** After a failed statement, COMMIT rolls back in silence. Any other statement gets the server's own error. */
  async assertCommittable(): Promise<void> {
    if (this.connection.status === 'inFailedTransaction') await this.client.query('SELECT 1');
  }

  withOwnRole<T>(work: () => Promise<T>): Promise<T> {
    return this.ownRole ? this.ownRole.run(work) : work();
  }

  selectWithOwnRole(select: string): string {
    return this.ownRole?.around(select) ?? select;
  }

  stop(): void {
    if (this.connection.transaction === this) this.connection.transaction = undefined;
  }
}
