import type { CancelResult } from '../contracts/message';
import type { CancelAllResult } from '../contracts/queue';
import { SqlAdminReads } from './admin-reads';
import type { AdminStore, Touched } from './admin-store';
import { SqlAdminWrites } from './admin-writes';
import type { ApplicationPool } from './application-pool';
import { toBatches, writeBatches } from './batches';
import { cancel } from './cancel';
import { cancelAll, type Matching } from './cancel-all';
import { atomically, type Connections, type Dialect } from './dialect';
import type { NewMessage, Published } from './records';
import type { ScheduleStore } from './schedule-store';
import { SqlSchedules } from './schedules';
import { SchemaCheck, type SchemaStore } from './schema-version';
import type { OpenTransaction } from './transaction';
import { WorkerStore, type WorkerIdentity } from './worker-store';
import { writeOnce } from './write-once';

/** Where a statement runs: in a caller's transaction, or by itself on the application's pool. */
export type Session = OpenTransaction | 'autocommit';

/** What a commit tells workers: the name of a stream that has work, or {@link CANCEL_NOTIFICATION}. */
export type Notification = string;

/** No stream has the empty name. */
export const CANCEL_NOTIFICATION: Notification = '';

/** What workers must hear after an operator's action on these messages. */
export function notificationsOf(touched: readonly Touched[]): Set<Notification> {
  return new Set(touched.map(({ stream, requested }) => (requested ? CANCEL_NOTIFICATION : stream)));
}

/** The messages and schedules of one schema, on any database. Each operation is atomic. */
export class Store {
  readonly schema: SchemaStore;
  readonly schedules: ScheduleStore;
  readonly admin: AdminStore;
  /** For the statements of a feature. */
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
    this.schedules = new SqlSchedules(this.connections);
    this.admin = { reads: new SqlAdminReads(this.connections), writes: new SqlAdminWrites(this.connections) };
  }

  /** Rejects unless this code can run on the server and on the schema. */
  checkSchema(): Promise<void> {
    return this.schemaCheck.atStart();
  }

  /** Writes all or none. Resolves with an id for each, which is the holder's if its key or idempotency key is taken. */
  async enqueue(session: Session, messages: readonly NewMessage[]): Promise<string[]> {
    if (messages.some(({ idempotency }) => idempotency)) {
      return (await writeOnce(this.connections, session, messages, false)).ids;
    }
    const direct = this.connections.in(session);
    if (direct.admit) await direct.admit(messages);
    const batches = toBatches(messages, direct.batchSize);
    const written =
      batches.length > 1
        ? atomically(this.connections, session, (connection) => writeBatches(connection, batches))
        : writeBatches(direct, batches);
    const waitingIds = await written;
    return messages.map(({ id }) => waitingIds.get(id) ?? id);
  }

  /** Writes events, each with a delivery for every subscription that it sees. All or none. */
  publish(session: Session, events: readonly NewMessage[]): Promise<Published> {
    return writeOnce(this.connections, session, events, true);
  }

  /** Ends a waiting message, or one that is Failed and blocks its key. For a running one it leaves a request. */
  cancel(session: Session, id: string): Promise<CancelResult> {
    return atomically(this.connections, session, (connection) => cancel(connection, id));
  }

  /** The same, for every unfinished message that matches. */
  cancelAll(session: Session, matching: Matching): Promise<CancelAllResult> {
    return atomically(this.connections, session, (connection) => cancelAll(connection, matching));
  }

  /** Tells workers in other processes, where the database can. */
  async announce(notifications: readonly Notification[]): Promise<void> {
    await this.dialect.announce?.(notifications);
  }

  /** Opens the connections that a worker keeps to itself. Rejects if they are refused. */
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
