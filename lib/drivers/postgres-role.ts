// A transactional handler may take another role, with SET LOCAL ROLE or inside a function, and the server's answers do
// not show it. That role may have no rights on our tables, so every acknowledgement switches to the role that the
// connection began with. The handler's role is then put back, since deferred triggers and the subscribers of the commit
// must not get more rights than the handler had.
import type { ClientBase } from 'pg';
import type { Send } from './postgres-statement';

const REMEMBER = `set_config('typeorm_outbox.handler_role', current_setting('role'), true)`;
const RESTORE = `set_config('role', current_setting('typeorm_outbox.handler_role'), true)`;

/** Switches one connection to its own role and back. */
export class OwnRole {
  private readonly switchOver: string;

  /** `role` is the connection's first value of the setting `role`. That is 'none' for the role that has logged in. */
  constructor(
    private readonly client: ClientBase,
    private readonly send: Send,
    private readonly role: string,
  ) {
    this.switchOver = `SELECT ${REMEMBER} AS before, set_config('role', ${client.escapeLiteral(role)}, true)`;
  }

  /** If `work` fails the role is not put back, since the transaction is then rolled back. */
  async run<T>(work: () => Promise<T>): Promise<T> {
    const [row] = (await this.send(this.client, this.switchOver)) as { before: string }[];
    const result = await work();
    if (row!.before !== this.role) await this.send(this.client, `SELECT ${RESTORE}`);
    return result;
  }

  /**
   * The same for a SELECT with no FROM, as one text. The switch is a statement of its own, since the server looks up
   * the names in a statement, which takes rights, before it runs any part of that statement.
   */
  around(select: string): string {
    return `${this.switchOver}; ${select}, ${RESTORE}`;
  }
}
