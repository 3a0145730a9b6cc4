import type { PoolClient } from 'pg';
import { MessagingError } from '../../contracts/errors';
import type { Listener } from '../../storage/dialect';
import { pause, failureBackoff } from '../../support/waiting';
import { openOwnPool } from '../../typeorm/postgres-own-pool';
import type { Database } from './database';

export function channelOf(db: Database): string {
  return `outbox_${db.schemaName}`;
}

/**
 * Keeps one connection listening. That connection is our own, since in a shared pool a LISTEN would outlive its
 * release.
 */
export class PostgresListener {
  private readonly closing = new AbortController();
  private readonly finished: Promise<void>;

  constructor(
    private readonly db: Database,
    private readonly pingInterval: number,
    private readonly listener: Listener,
  ) {
    this.finished = this.run();
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.finished;
  }

  private async run(): Promise<void> {
    let failures = 0;
    while (!this.closing.signal.aborted) {
      try {
        await this.listenUntilBroken(() => (failures = 0));
      } catch (error) {
        this.listener.onError(error);
        await pause(failureBackoff(++failures), this.closing.signal);
      }
    }
  }

  private async listenUntilBroken(onHealthy: () => void): Promise<void> {
    const { timeout } = this;
    const own = openOwnPool(this.db.dataSource, {
      max: 1,
      query_timeout: timeout,
      connectionTimeoutMillis: 2 * timeout,
    });
    const over = new AbortController();
    try {
      await new Promise<void>((resolve, reject) => {
        this.closing.signal.addEventListener('abort', () => resolve(), { signal: over.signal });
        own.pool
          .connect()
          .then((client) => this.keepListening(client.on('error', reject), over.signal, onHealthy))
          .catch(reject);
      });
    } finally {
      over.abort();
      await own.close();
    }
  }

  private async keepListening(client: PoolClient, over: AbortSignal, onHealthy: () => void): Promise<void> {
    const query = this.db.on(client, this.timeout);
    try {
      client.on('notification', ({ payload }) => this.listener.onNotification(payload ?? ''));
      await query(`LISTEN "${channelOf(this.db)}"`);
      this.listener.onConnected();
      // A proxy can drop traffic and keep the socket open. Only a query that goes unanswered shows that.
      for (;;) {
        await pause(this.pingInterval, over);
        if (over.aborted) return;
        const [row] = await query<{ state: string }>(`SELECT current_setting('transaction_read_only') AS state`);
        // After a failover the old primary may still answer, but commits and their notifications happen elsewhere.
        if (row!.state === 'on') throw new MessagingError('The server has become read-only.');
        onHealthy();
      }
    } finally {
      client.release(true);
    }
  }

  private get timeout(): number {
    return Math.max(this.pingInterval, 2000);
  }
}
