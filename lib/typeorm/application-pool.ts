import type { DataSource } from 'typeorm';
import { MessagingError } from '../contracts/errors';
import type { ApplicationPool, BeginOptions } from '../storage/application-pool';
import type { HandlerTransaction } from '../storage/transaction';
import { beginTransaction } from './begin-transaction';
import { adapterOf, addressOf } from './data-source';
import { separationOf } from './separation';

const pools = new WeakMap<DataSource, ApplicationPool>();

/** The pool of a DataSource. It stays the same object when the DataSource is destroyed and initialized again. */
export function poolOf(dataSource: DataSource): ApplicationPool {
  if (!pools.has(dataSource)) pools.set(dataSource, new DataSourcePool(dataSource));
  return pools.get(dataSource)!;
}

class DataSourcePool implements ApplicationPool {
  constructor(private readonly dataSource: DataSource) {}

  size(): number {
    return adapterOf(this.dataSource).poolSize(this.dataSource);
  }

  address(): string {
    return addressOf(this.dataSource);
  }

  separation(ownSchema: string): string {
    return separationOf(this.dataSource, ownSchema);
  }

  /** TypeORM's own flag changes only once the last connection has closed, so the driver is asked too. */
  isClosed(): boolean {
    const { dataSource } = this;
    return !dataSource.isInitialized || adapterOf(dataSource).isClosing(dataSource);
  }

  closedError(): Error {
    const { dataSource } = this;
    return adapterOf(dataSource).closedBy?.(dataSource) ?? new MessagingError('The DataSource has been destroyed.');
  }

  dropReadOnlyConnections(): void {
    adapterOf(this.dataSource).dropReadOnly(this.dataSource);
  }

  begin(options: BeginOptions): Promise<HandlerTransaction> {
    return beginTransaction(this.dataSource, options);
  }
}
