import type { Result } from '../../drivers/mysql-statement';
import type { StatementSender } from './statement-sender';

/** A transaction in which statements run: a caller's, or one of our own. */
export interface MysqlTransaction {
  /** Whether this is a caller's transaction, which may have any isolation level. Ours are READ COMMITTED. */
  readonly isCallers: boolean;
  /** Resolves with an answer for each statement. */
  send(statements: readonly string[]): Promise<Result[]>;
  /** For changes whose answer is not needed. They may be sent with the next statement, or with the commit. */
  write(statements: readonly string[]): Promise<void>;
}

export async function query<Row>(transaction: MysqlTransaction, statement: string): Promise<Row[]> {
  return (await transaction.send([statement]))[0]!.rows as Row[];
}

/** A transaction of our own. Its BEGIN and its writes are held back until a statement needs an answer. */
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
  look(statements: readonly string[]): Promise<Result[]> {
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

  /** Resolves with the answers to `after`. Those statements run after the COMMIT. */
  async commit(after: readonly string[] = []): Promise<Result[]> {
    if (!this.hasWork) return this.sender.send(after);
    const results = await this.send(['COMMIT', ...after]);
    this.hasWork = false;
    return results.slice(1);
  }
}
