import type { Session } from '../storage/connection';
import type { Notification } from '../storage/notifications';
import type { Store } from '../storage/store';
import type { CallerTransaction } from '../storage/transaction';
import type { Settings } from '../support/settings';
import type { Announcer } from './announcer';

/** What the writing side of one `createMessaging` shares. */
export interface Outbox {
  readonly settings: Settings;
  readonly store: Store;
  readonly announcer: Announcer;
  /** The definition that this host's handlers know by a name, once they are loaded. */
  readonly handled?: (name: string) => object | undefined;
}

/**
 * Where a writer writes. A function is asked at each write, since the application's current transaction changes. It
 * throws `NoTransactionError` if there is none.
 */
export type WriteTarget = 'autocommit' | (() => CallerTransaction | 'autocommit');

/** The one way by which queues and schedulers reach the store, whichever database client the application uses. */
export class Writer {
  constructor(
    readonly outbox: Outbox,
    private readonly target: WriteTarget,
  ) {}

  /**
   * Runs `work` after the transaction's earlier writes. What it adds to `notifications` is announced after the commit.
   */
  async write<T>(work: (session: Session, notifications: Set<Notification>) => Promise<T>): Promise<T> {
    const { announcer } = this.outbox;
    const notifications = new Set<Notification>();
    const session = this.target === 'autocommit' ? this.target : this.target();
    if (session === 'autocommit') {
      const result = await work(session, notifications);
      announcer.announce(notifications);
      return result;
    }
    return session.inOrder(async () => {
      const result = await work(session, notifications);
      if (notifications.size > 0) session.afterCommit(() => announcer.announce(notifications));
      return result;
    });
  }
}
