import type { Result } from '../../drivers/mysql-statement';
import { toBatches } from '../../support/batch-queue';
import { tooLarge } from './errors';
import { NOW_VARIABLE, type MysqlSql } from './sql';

/**
 * The length up to which rows go into one statement, and statements into one round trip. Only a statement that is
 * longer is checked against the server's `max_allowed_packet`.
 */
export const PACKET_LENGTH = 900_000;

/**
 * Sends statements on one connection. If any of them uses the current time, the sender first reads the schema's clock
 * into a session variable.
 */
export class StatementSender {
  constructor(
    private readonly sql: MysqlSql,
    private readonly sendText: (text: string) => Promise<Result[]>,
    /** Whether the connection accepts several statements in one round trip. */
    private readonly takesMultipleStatements: boolean,
  ) {}

  async send(statements: readonly string[]): Promise<Result[]> {
    const longest = statements.reduce((most, { length }) => Math.max(most, length), 0);
    if (longest > PACKET_LENGTH) await this.assertFits(longest);
    const needsClock = statements.some((statement) => statement.includes(NOW_VARIABLE));
    const all = needsClock
      ? [`SELECT c.now INTO ${NOW_VARIABLE} FROM ${this.sql.name('clock')} c`, ...statements]
      : statements;
    const results: Result[] = [];
    const limits = {
      maxCount: this.takesMultipleStatements ? Infinity : 1,
      maxLength: PACKET_LENGTH,
      lengthOf: ({ length }: string) => length,
    };
    for (const packet of toBatches(all, limits)) {
      for (const result of await this.sendText(packet.join(';\n'))) results.push(result);
    }
    return needsClock ? results.slice(1) : results;
  }

  /**
   * Refuses a statement that is too long for the server, which would end the connection and the caller's transaction.
   * Our statements are ASCII, so their length is their size in bytes.
   */
  private async assertFits(length: number): Promise<void> {
    const [result] = await this.sendText('SELECT @@max_allowed_packet AS most');
    const { most } = result!.rows[0] as { most: number };
    if (length + 16 > most) throw tooLarge(length, most);
  }
}
