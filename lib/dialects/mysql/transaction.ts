import type { Result } from '../../drivers/mysql-statement';
import type { StatementSender } from './statement-sender';

/** A transaction in which statements run: a caller's, or one of our own. */
export interface MysqlTransaction {
  /** Whether this is a caller's transaction, which may have any isolation level. Ours are READ COMMITTED. */
  readonly isCallers: boolean;
  /** Sends statements, and resolves with a result for each. */
  send(statements: readonly string[]): Promise<Result[]>;
  /** Sends changes whose results are not needed. They may be held back until the next statement or the commit. */
  write(statements: readonly string[]): Promise<void>;
}

export async function query<Row>(transaction: MysqlTransaction, statement: string): Promise<Row[]> {
  return (await transaction.send([statement]))[0]!.rows as Row[];
}

/**
 * A transaction of our own. To save round trips, its BEGIN and its writes are held back until a statement needs a
 * result.
 */
export class OwnTransaction implements MysqlTransaction {
  readonly isCallers = false;
  private unsent: string[];
  private hasWork = false;

  constructor(
    private readonly sender: StatementSender,
    begin: readonly string[],
  ) {
    this.unsent = [...begin];
  }

  /** Reads before the transaction has begun. If the reads find nothing to do, the transaction never begins. */
  readBeforeBegin(statements: readonly string[]): Promise<Result[]> {
    return this.sender.send(statements);
  }

  async send(statements: readonly string[]): Promise<Result[]> {
    const before = this.unsent.splice(0);
    this.hasWork = true;
    return (await this.sender.send([...before, ...statements])).slice(before.length);
  }

  write(statements: readonly string[]): Promise<void> {
    this.hasWork ||= statements.length > 0;
    this.unsent = this.unsent.concat(statements);
    return Promise.resolve();
  }

  /** Commits, and resolves with the results of the statements in `after`, which run after the COMMIT. */
  async commit(after: readonly string[] = []): Promise<Result[]> {
    if (!this.hasWork) return this.sender.send(after);
    const results = await this.send(['COMMIT', ...after]);
    this.hasWork = false;
    return results.slice(1);
  }
}
