import type { CancelResult } from '../contracts/message';
import type { CancelAllResult } from '../contracts/queue';
import type { ApplicationPool } from './application-pool';
import { cancel } from './cancel';
import { cancelAll, type Matching } from './cancel-all';
import { atomically, type Connections, type Session } from './connection';
import type { Dialect, SchemaStore, WorkerIdentity } from './dialect';
import type { Notification } from './notifications';
import type { NewMessage, Published } from './records';
import { SchemaCheck } from './schema-version';
import { WorkerStore } from './worker-store';
import { enqueueMessages, writeByRoutine } from './write-messages';

/** The messages of one schema, as an application reaches them through its own pool. Each operation is atomic. */
export class Store {
  readonly schema: SchemaStore;
  /** For the statements of features and operators. Their first use checks the schema's version. */
  readonly connections: Connections;
  private readonly schemaCheck: SchemaCheck;

  constructor(
    private readonly dialect: Dialect,
    readonly pool: ApplicationPool,
    schemaName: string,
  ) {
    this.schema = dialect.schema;
    this.schemaCheck = new SchemaCheck(dialect.schema, schemaName);
    this.connections = this.schemaCheck.guard(dialect);
  }

  /** Rejects unless this code can run on the server and on the schema. */
  checkSchema(): Promise<void> {
    return this.schemaCheck.atStart();
  }

  /** Resolves with an id for each message. If a message's key or idempotency key was taken, it is the holder's id. */
  enqueue(session: Session, messages: readonly NewMessage[]): Promise<string[]> {
    return enqueueMessages(this.connections, session, messages);
  }

  /** Writes events, each with a delivery for every subscription that the transaction can see. */
  publish(session: Session, events: readonly NewMessage[]): Promise<Published> {
    return writeByRoutine(this.connections, session, events, true);
  }

  /** Ends a waiting message, or a Failed message that blocks its key. For a running message it leaves a request. */
  cancel(session: Session, id: string): Promise<CancelResult> {
    return atomically(this.connections, session, (connection) => cancel(connection, id));
  }

  /** Cancels every unfinished message that matches. */
  cancelAll(session: Session, matching: Matching): Promise<CancelAllResult> {
    return atomically(this.connections, session, (connection) => cancelAll(connection, matching));
  }

  /** Notifies the workers of other processes, where the database can. */
  async announce(notifications: readonly Notification[]): Promise<void> {
    await this.dialect.announce?.(notifications);
  }

  /** Opens the connections that a worker keeps to itself. Rejects if the server refuses them. */
  async openWorker(identity: WorkerIdentity): Promise<WorkerStore> {
    const worker = this.dialect.openWorker(identity);
    try {
      await worker.in('autocommit').select(() => 'SELECT 1 AS one');
    } catch (error) {
      await worker.close();
      throw error;
    }
    return new WorkerStore(worker, identity);
  }
}
