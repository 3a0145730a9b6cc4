// Builds and takes down all that a run needs: the server, the tables, the proxies and the processes.
import path from 'node:path';
import { build } from 'esbuild';
import { Pool } from 'pg';
import { DataSource } from 'typeorm';
import { createMessaging, type Messaging } from 'typeorm-outbox';
import { startLocalPostgres } from '../launcher';
import { startProxy } from '../support/proxy';
import { Child } from './child';
import { TABLES, TRESPASS_WATCH } from './contracts';
import type { Scene } from './faults';

const PREFETCHES = [0, 20, 200];
const PRODUCERS = 2;

export interface Stage extends Scene {
  dataSource: DataSource;
  messaging: Messaging;
}

export interface StageOptions {
  seed: number;
  folder: string;
  onViolation(text: string): void;
  onCleanup(cleanup: () => Promise<unknown>): void;
}

/** One file for each program, so that a restart takes a fraction of a second. */
async function bundle(folder: string): Promise<void> {
  await build({
    entryPoints: ['worker', 'producer'].map((name) => path.join(__dirname, `${name}.ts`)),
    outdir: folder,
    bundle: true,
    platform: 'node',
    // Bundled from source, our imports resolve to the ES modules of dependencies, which expect these two.
    define: { 'import.meta.url': '__filename' },
    alias: { 'typeorm/util/ImportUtils': 'typeorm/util/ImportUtils.js' },
    external: ['pg-native', 'mssql', 'expo-sqlite', 'react-native-sqlite-storage'],
    logLevel: 'error',
  });
}

export async function setStage({ seed, folder, onViolation, onCleanup }: StageOptions): Promise<Stage> {
  await bundle(folder);
  const server = await startLocalPostgres({ settings: { autovacuum_naptime: '2s', max_wal_size: '128MB' } });
  onCleanup(() => server.stop());
  const direct = new Pool({ connectionString: server.url, max: 2 }).on('error', () => undefined);
  onCleanup(() => direct.end());
  const dataSource = await new DataSource({ type: 'postgres', url: server.url }).initialize();
  onCleanup(() => dataSource.destroy());
  const messaging = createMessaging({ dataSource });
  await messaging.migrate();
  await direct.query(TABLES);
  await direct.query(TRESPASS_WATCH);

  const cast = async (program: string, number: number, prefetch = 0): Promise<Child> => {
    const name = `${program}${number + 1}`;
    const proxy = await startProxy(server.url);
    const script = path.join(folder, `${program}.js`);
    const child = new Child({ name, seed, prefetch, script, folder, proxy, onViolation });
    onCleanup(() => child.dismiss().then(() => proxy.close()));
    if (program === 'producer') await direct.query('INSERT INTO producer (name) VALUES ($1)', [name]);
    await child.start();
    return child;
  };
  const [workers, producers] = await Promise.all([
    Promise.all(PREFETCHES.map((prefetch, number) => cast('worker', number, prefetch))),
    Promise.all(Array.from({ length: PRODUCERS }, (_, number) => cast('producer', number))),
  ]);
  return { server, direct, dataSource, messaging, workers, producers };
}
