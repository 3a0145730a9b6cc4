import type { QueryRunner } from 'typeorm';
import type { Store } from '../../lib/storage/store';
import type { OpenTransaction } from '../../lib/storage/transaction';
import type { WorkerStore } from '../../lib/storage/worker-store';
import type { Scene } from './answers';

export interface Facade extends Scene {
  readonly store: Store;
  readonly worker: WorkerStore;
  readonly caller: OpenTransaction;
  /** The runner of the caller's transaction. */
  readonly runner: QueryRunner;
}

/** By name. Each must send at least one statement. */
export type Calls = Record<string, () => Promise<unknown>>;

export async function each<T>(variants: readonly T[], call: (variant: T) => Promise<unknown>): Promise<void> {
  for (const variant of variants) await call(variant);
}
