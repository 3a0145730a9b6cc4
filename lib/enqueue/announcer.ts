import { filter, map, Subject, type Observable } from 'rxjs';
import type { Notification } from '../storage/notifications';
import type { Store } from '../storage/store';
import { describeError } from '../support/describe-error';
import type { Reporter } from '../support/reporter';
import type { Settings } from '../support/settings';

/** After this long, an announcement that has not returned no longer holds up the next. */
const STALLED_AFTER_MS = 5000;

/** All announcements of this process, so that its workers hear of work even where the database cannot tell them. */
const inProcess = new Subject<{ tables: string; notification: Notification }>();

/**
 * Tells workers of committed work, so that they need not wait for their next poll. It runs after the commit, since
 * NOTIFY takes a global lock that the caller's transaction must not hold. Notifications that arrive while one
 * announcement is being sent go together in the next.
 */
export class Announcer {
  /** What any host of this process announces for the same tables. */
  readonly local$: Observable<Notification>;
  private readonly unsent = new Set<Notification>();
  private address: string | undefined;
  private sendingSince: number | undefined;

  constructor(
    private readonly store: Store,
    private readonly settings: Settings,
    private readonly reporter: Reporter,
  ) {
    this.local$ = inProcess.pipe(
      filter(({ tables }) => tables === this.tables),
      map(({ notification }) => notification),
    );
  }

  /** Text that tells this host's tables from those of other databases and schemas. */
  private get tables(): string {
    return (this.address ??= this.store.pool.address() + this.settings.schema);
  }

  announce(notifications: Iterable<Notification>): void {
    if (!this.settings.notifications) return;
    for (const notification of notifications) {
      inProcess.next({ tables: this.tables, notification });
      this.unsent.add(notification);
    }
    if (this.sendingSince === undefined || performance.now() - this.sendingSince > STALLED_AFTER_MS) void this.send();
  }

  private async send(): Promise<void> {
    while (this.unsent.size > 0) {
      const notifications = [...this.unsent];
      this.unsent.clear();
      this.sendingSince = performance.now();
      try {
        await this.store.announce(notifications);
      } catch (error) {
        // This is not logged. Polling delivers anyway, and the usual cause is a DataSource destroyed just after a
        // commit.
        this.reporter.events.next({ type: 'error', operation: 'announce a commit', error: describeError(error) });
      }
    }
    this.sendingSince = undefined;
  }
}
