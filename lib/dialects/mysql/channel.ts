import { filled } from '../../storage/batches';
import type { Result } from '../../drivers/mysql-statement';
import { tooLarge } from './errors';
import { NOW_VARIABLE, type MysqlSql } from './sql';

/** Statements are filled, and joined, up to this length. Only a longer one is held to `max_allowed_packet`. */
export const PACKET_LENGTH = 900_000;

/** Where statements run. */
export interface Channel {
  /** Whether this is a caller's transaction, whose level may be any. Ours are READ COMMITTED. */
  readonly isCallers: boolean;
  /** Resolves with an answer for each. */
  send(statements: readonly string[]): Promise<Result[]>;
  /** For changes whose answer is not needed. They may be sent with the next statement, or with the commit. */
  write(statements: readonly string[]): Promise<void>;
}

export async function query<Row>(channel: Channel, statement: string): Promise<Row[]> {
  return (await channel.send([statement]))[0]!.rows as Row[];
}

/** One connection, for as long as it is lent. */
export class Link {
  constructor(
    private readonly sql: MysqlSql,
    private readonly sendText: (text: string) => Promise<Result[]>,
    /** Whether the connection takes several statements in one round trip. */
    private readonly joins: boolean,
  ) {}

  async send(statements: readonly string[]): Promise<Result[]> {
    const longest = statements.reduce((most, { length }) => Math.max(most, length), 0);
    if (longest > PACKET_LENGTH) await this.admit(longest);
    const needsClock = statements.some((statement) => statement.includes(NOW_VARIABLE));
    const all = needsClock
      ? [`SELECT c.now INTO ${NOW_VARIABLE} FROM ${this.sql.name('clock')} c`, ...statements]
      : statements;
    const results: Result[] = [];
    for (const packet of filled(all, this.joins ? Infinity : 1, PACKET_LENGTH, ({ length }) => length)) {
      for (const result of await this.sendText(packet.join(';\n'))) results.push(result);
    }
    return needsClock ? results.slice(1) : results;
  }

  /** The server would end the connection, and the caller's transaction with it. Statements are ASCII. */
  private async admit(length: number): Promise<void> {
    const [result] = await this.sendText('SELECT @@max_allowed_packet AS most');
    const { most } = result!.rows[0] as { most: number };
    if (length + 16 > most) throw tooLarge(length, most);
  }
}

/** A transaction of our own. It begins with its first statement. */
export class OwnTransaction implements Channel {
  readonly isCallers = false;
  private unsent: string[];
  private hasWork = false;

  constructor(
    private readonly link: Link,
    begin: readonly string[],
  ) {
    this.unsent = [...begin];
  }

  /** Reads before the transaction begins, which it need not if they find nothing to do. */
  look(statements: readonly string[]): Promise<Result[]> {
    return this.link.send(statements);
  }

  async send(statements: readonly string[]): Promise<Result[]> {
    const before = this.unsent.splice(0);
    this.hasWork = true;
    return (await this.link.send([...before, ...statements])).slice(before.length);
  }

  write(statements: readonly string[]): Promise<void> {
    this.hasWork ||= statements.length > 0;
    this.unsent = this.unsent.concat(statements);
    return Promise.resolve();
  }

  /** Resolves with the answers to `after`, which run once it has committed. */
  async commit(after: readonly string[] = []): Promise<Result[]> {
    if (!this.hasWork) return this.link.send(after);
    const results = await this.send(['COMMIT', ...after]);
    this.hasWork = false;
    return results.slice(1);
  }
}
