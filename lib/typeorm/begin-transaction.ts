import type { DataSource, QueryRunner } from 'typeorm';
import { ConfigurationError, MessagingError } from '../contracts/errors';
import type { BeginOptions } from '../storage/application-pool';
import type { HandlerTransaction } from '../storage/transaction';
import { within } from '../support/waiting';
import { adapterOf } from './data-source';
import { TypeormHandlerTransaction } from './handler-transaction';
import { transactionDepth } from './internals';
import { stateOf, watchTransactions } from './transaction-watch';

/**
 * Begins a transaction on a connection of the application's pool, and waits as long as the pool makes it. If the
 * transaction is to hold an acknowledgement, it is begun on a connection that can write, and under READ COMMITTED. At a
 * stricter level, the acknowledgement would conflict with the renewals of the message's lease.
 */
export async function beginTransaction(
  dataSource: DataSource,
  { queryTimeout, willAcknowledge }: BeginOptions,
): Promise<HandlerTransaction> {
  const adapter = adapterOf(dataSource);
  watchTransactions(dataSource);
  // After a failover, each connection in the pool may lead to the old primary.
  for (let tries = adapter.poolSize(dataSource); tries >= 0; tries--) {
    const runner = dataSource.createQueryRunner('master');
    try {
      await runner.connect();
    } catch (error) {
      await runner.release();
      throw error;
    }
    let transaction: HandlerTransaction | undefined;
    try {
      const hasBegun = await within(queryTimeout, 'BEGIN', begin(runner, willAcknowledge));
      if (hasBegun) transaction = new TypeormHandlerTransaction(runner, queryTimeout);
    } finally {
      if (!transaction) await adapter.discard(runner);
    }
    if (transaction) return transaction;
  }
  throw new MessagingError('The DataSource leads to a database that is read-only.');
}

/** Resolves with false, and begins nothing, if the connection is read-only. */
async function begin(runner: QueryRunner, willAcknowledge: boolean): Promise<boolean> {
  const dataSource = runner.connection;
  const defaults = willAcknowledge ? await adapterOf(dataSource).sessionDefaults(runner) : undefined;
  if (defaults?.isReadOnly) return false;
  const hasOtherDefault = defaults && (!defaults.isReadCommitted || Reflect.get(dataSource.options, 'isolationLevel'));
  await runner.startTransaction(hasOtherDefault ? 'READ COMMITTED' : undefined);
  if (transactionDepth(runner) === 1 && stateOf(runner).isWatched) return true;
  throw new ConfigurationError(
    'This version of TypeORM does not count transactions or tell subscribers of them as typeorm-outbox expects, ' +
      'so a transactional handler cannot run safely. Use a version that the package lists as its peer.',
  );
}
