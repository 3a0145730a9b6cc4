import type { Client } from 'pg';
import { pause, troubleDelay } from '../../core/waiting';
import type { Listener } from '../../storage/worker-store';
import type { Database } from './database';
import { endClient } from './worker-pool';

export function channelOf(db: Database): string {
  return `outbox_${db.schemaName}`;
}

/** Keeps one connection listening. It is not from a pool, where a LISTEN would outlive the connection's release. */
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
        await pause(troubleDelay(++failures), this.closing.signal);
      }
    }
  }

  private async listenUntilBroken(onHealthy: () => void): Promise<void> {
    const timeout = Math.max(this.pingInterval, 2000);
    const options = this.db.connectionOptions({ query_timeout: timeout, connectionTimeoutMillis: 2 * timeout });
    const client = new this.db.pg.Client(options);
    const over = new AbortController();
    try {
      await new Promise<void>((resolve, reject) => {
        this.closing.signal.addEventListener('abort', () => resolve(), { signal: over.signal });
        client.on('error', reject);
        client.on('notification', ({ payload }) => this.listener.onSignal(payload ?? ''));
        this.keepListening(client, over.signal, onHealthy).catch(reject);
      });
    } finally {
      over.abort();
      await endClient(client);
    }
  }

  private async keepListening(client: Client, over: AbortSignal, onHealthy: () => void): Promise<void> {
    await client.connect();
    await client.query(`LISTEN "${channelOf(this.db)}"`);
    this.listener.onConnected();
    // A proxy can drop traffic and keep the socket open. Only a question that goes unanswered shows it.
    for (await pause(this.pingInterval, over); !over.aborted; await pause(this.pingInterval, over)) {
      await client.query('SELECT 1');
      onHealthy();
    }
  }
}
