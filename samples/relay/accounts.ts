// The application's side. It knows nothing of RabbitMQ, and works while the broker is down.
import { createMessaging } from 'typeorm-outbox';
import { AccountCredited, streams } from './contracts';
import { Account, dataSource } from './database';

const messaging = createMessaging({ dataSource, streams });

export async function openAccounts(ids: string[]): Promise<void> {
  await messaging.migrate();
  await dataSource.query('CREATE TABLE relay_account (id varchar(40) PRIMARY KEY, balance int NOT NULL)');
  for (const id of ids) await dataSource.manager.insert(Account, { id, balance: 0 });
}

/** Resolves with the id of the event. */
export function credit(account: string, amount: number): Promise<string> {
  return dataSource.transaction(async (tx) => {
    // Update first: the row's lock makes concurrent credits enqueue in the order in which they commit.
    await tx.increment(Account, { id: account }, 'balance', amount);
    const { balance } = await tx.findOneByOrFail(Account, { id: account });
    return messaging.queue(tx).enqueue(AccountCredited, { account, balance }, { orderingKey: account });
  });
}
