// What producers and workers have in common.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { clock, POOL_SIZE, type ChildSettings, type LogEntry, type Notice, type Order } from './contracts';

type Untimed<Entry> = Entry extends unknown ? Omit<Entry, 'at'> : never;

export const settings: ChildSettings = JSON.parse(process.env.CHAOS_CHILD!);
const logFile = openSync(settings.logFile, 'a');
let aimed: NodeJS.Signals | undefined;

export const dataSource = new DataSource({
  type: 'postgres',
  driver: pg,
  url: settings.url,
  applicationName: settings.name,
  poolSize: POOL_SIZE,
});

/** Written at once, so that it survives SIGKILL. */
export function log(entry: Untimed<LogEntry>): void {
  writeSync(logFile, `${JSON.stringify({ ...entry, at: clock() })}\n`);
}

export function tell(notice: Notice, id?: string): void {
  process.send!({ notice, id });
}

export function onOrder(listener: (order: Order) => void): void {
  process.on('message', listener);
}

/** A point at which an aimed signal strikes. */
export function expose(signal: 'SIGKILL' | 'SIGSTOP', id?: string): void {
  if (aimed !== signal) return;
  aimed = undefined;
  if (signal === 'SIGSTOP') tell('freezing', id);
  process.kill(process.pid, signal);
}

/** A process that starts while the database is away tries again, as its supervisor would make it. */
export async function persist(action: () => Promise<unknown>): Promise<void> {
  for (;;) {
    try {
      return void (await action());
    } catch (error) {
      console.error(`Trying again after: ${(error as Error).message}`);
      await sleep(100);
    }
  }
}

onOrder((order) => {
  if (order.type === 'aim') aimed = order.signal;
});
process.on('disconnect', () => process.exit(1));
