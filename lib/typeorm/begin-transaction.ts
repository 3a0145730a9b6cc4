import type { DataSource, QueryRunner } from 'typeorm';
import { ConfigurationError, MessagingError } from '../contracts/errors';
import type { BeginOptions } from '../storage/application-pool';
import { within } from '../support/waiting';
import { adapterOf } from './data-source';
import { stateOf, transactionDepth, watchTransactions } from './transaction-watch';

/**
 * Begins a transaction on a connection of the application's pool, and waits as long as the pool makes it. One that is
 * to hold an acknowledgement can write, and is READ COMMITTED: a stricter level would conflict with lease renewals.
 */
export async function beginTransaction(
  dataSource: DataSource,
  { queryTimeout, willAcknowledge }: BeginOptions,
): Promise<QueryRunner> {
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
    let hasBegun = false;
    try {
      hasBegun = await within(queryTimeout, 'BEGIN', begin(runner, willAcknowledge));
      if (hasBegun) return runner;
    } finally {
      if (!hasBegun) await adapter.discard(runner);
    }
  }
  throw new MessagingError('The DataSource leads to a database that is read-only.');
}

async function begin(runner: QueryRunner, willAcknowledge: boolean): Promise<boolean> {
  const dataSource = runner.connection;
  const found = willAcknowledge ? await adapterOf(dataSource).inspect(runner) : undefined;
  if (found?.isReadOnly) return false;
  const hasOtherDefault = found && (!found.isReadCommitted || Reflect.get(dataSource.options, 'isolationLevel'));
  await runner.startTransaction(hasOtherDefault ? 'READ COMMITTED' : undefined);
  if (transactionDepth(runner) === 1 && stateOf(runner).isWatched) return true;
  throw new ConfigurationError(
    'This version of TypeORM does not count transactions or tell subscribers of them as typeorm-outbox expects, ' +
      'so a transactional handler cannot run safely. Use a version that the package lists as its peer.',
  );
}
