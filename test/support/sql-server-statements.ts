// How a test records or holds back the statements that the library sends to SQL Server.
import mssql from 'mssql';
import { dialectOf } from '../../lib/messaging/dialects';
import type { useStore } from './store';

/**
 * Points the kit at a DataSource whose statements pass through `intercept`. If that returns a promise, the statement is held
 * back until the promise resolves. Other DataSources are not affected.
 */
export async function interceptStatements(
  kit: ReturnType<typeof useStore>,
  intercept: (sql: string) => Promise<unknown> | undefined,
): Promise<void> {
  class Request extends mssql.Request {
    override query(...args: unknown[]): never {
      const send = () => super.query(...(args as [never]));
      const held = intercept(String(args[0]));
      return (held ? held.then(send) : send()) as never;
    }
  }
  const dataSource = await kit.harness.connect({ driver: Object.create(mssql, { Request: { value: Request } }) });
  kit.store = dialectOf('mssql').createStore(dataSource, kit.harness.schema);
  kit.worker = await kit.open();
}
