import type { QueryRunner } from 'typeorm';
import type { OpenTransaction } from '../storage/transaction';
import { adapterOf } from './data-source';

/** The transaction that is open on a runner. With no `assertLive`, whoever owns the runner must keep it open. */
export function transactionOn(runner: QueryRunner, assertLive: () => void = () => undefined): OpenTransaction {
  const adapter = adapterOf(runner.connection);
  return {
    send: (sql, values) => adapter.send(runner, assertLive, sql, values),
    assertLive,
    preventCommit: () => adapter.preventCommit?.(runner),
  };
}
