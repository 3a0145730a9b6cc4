// How a test recognises, records or holds back the statements that the library sends to PostgreSQL.
import { Client } from 'pg';

/** For each of the library's statements, a piece of text that only that statement has. Tests go by these names. */
export const STATEMENT = {
  claim: '.claim_messages(',
  /** The last release calls its function `claim`. */
  claimOfAnyRelease: '.claim',
  acknowledge: '.acknowledge(',
  renewLeases: '.heartbeat(',
  findDueSchedules: 'due_schedules',
  walkGroups: 'walk_groups',
  findUnfiled: '"hasUnfiled"',
};

export interface Statement {
  text: string;
  values?: unknown[];
}

/** Sees a statement before the driver does. If it returns a promise, the statement is held back until that resolves. */
export type Interceptor = (statement: Statement, connection: object) => Promise<unknown> | undefined;

/**
 * A class for a DataSource's `extra.Client`, whose statements pass through `intercept`. A worker's own connections are
 * of that class too. Other DataSources are not affected.
 */
export function interceptingClient(intercept: Interceptor): typeof Client {
  return class extends Client {
    override query(...args: unknown[]): never {
      const [given, values] = args;
      const statement = (typeof given === 'string' ? { text: given, values } : given) as Statement;
      const send = () => super.query(...(args as [never]));
      const held = intercept(statement, this);
      return (held ? held.then(send) : send()) as never;
    }
  };
}

/** A class for a DataSource's `extra.Client`, and the list to which it adds each statement that it sends. */
export function recordingClient() {
  const sent: Statement[] = [];
  return { sent, Client: interceptingClient(({ text, values }) => void sent.push({ text, values })) };
}
