import type { ClientBase, QueryResult, Submittable } from 'pg';
import { MAX_TIMER_MS } from '../support/duration';
import { readJson } from '../support/read-json';
import { within } from '../support/waiting';
import { requireMethods } from './internals';

export interface SendOptions {
  /**
   * Gives a statement that is outside any transaction one of its own, under READ COMMITTED whatever the session's
   * default is. A failure leaves that transaction open and aborted, so the caller must then end the connection.
   */
  readonly readCommitted?: boolean;
  /** In milliseconds. With none, the connection's own `query_timeout` applies. */
  readonly timeout?: number;
}

/** Sends SQL in one round trip, and resolves with the rows of its last statement. */
export type Send = (client: ClientBase, sql: string, values?: unknown[], options?: SendOptions) => Promise<unknown[]>;

/** The parts of pg's Connection and Query that are used. */
interface Connection {
  readonly stream: { cork?(): void; uncork?(): void };
  parse(statement: { text: string }): void;
  bind(portal: object): void;
  execute(): void;
  sync(): void;
}
interface Query {
  binary?: boolean;
  submit(connection: Connection): Error | null;
  /** Sends what follows a statement's parameters: Execute, then the Sync that ends the round trip. */
  _getRows(connection: Connection, rows?: number): void;
}
type Callback = (error: Error | null, result: QueryResult | QueryResult[]) => void;
export type QueryClass = new (config: { text: string; values?: unknown[]; types: object; callback: Callback }) => Query;

type Parser = (text: string) => unknown;
interface PgTypes {
  readonly arrayParser: { create(text: string, parse: Parser): { parse(): unknown[] } };
}

// The isolation level is set for one transaction and not for the session, which a pooler may share with other clients.
const START = 'BEGIN ISOLATION LEVEL read committed';
const END = 'END';

const asText: Parser = (text) => text;

/** The id of a type, the id of its array, and how it is read. Any other type, timestamps included, arrives as text. */
const TYPES: readonly [number, number, Parser][] = [
  [16, 1000, (text) => text === 't'], // boolean
  [20, 1016, asText], // bigint
  [21, 1005, Number], // smallint
  [23, 1007, Number], // integer
  [25, 1009, asText], // text
  [114, 199, readJson], // json
  [700, 1021, Number], // real
  [701, 1022, Number], // double precision
  [1043, 1015, asText], // varchar
  [2950, 2951, asText], // uuid
  [3802, 3807, readJson], // jsonb
];

/**
 * Makes the function that sends all of our statements. It reads results in the same way whatever type parsers or
 * `binary` option the application has set, and can send a statement's BEGIN and END in the same round trip.
 */
export function statementSender(Query: QueryClass, pgTypes: unknown): Send {
  requireMethods('pg', 'Query', Query.prototype, ['submit', '_getRows']);
  const types = ownTypes(pgTypes as PgTypes);

  class Statement extends Query {
    query_timeout?: number;
    /** A statement with parameters must stand alone in its text, so BEGIN and END are then sent around it. */
    isSurrounded = false;

    override submit(connection: Connection): Error | null {
      // A client that has the option `binary` sets this flag just before it submits a query.
      this.binary = false;
      if (!this.isSurrounded) return super.submit(connection);
      connection.stream.cork?.();
      try {
        sendWithoutWaiting(connection, START);
        return super.submit(connection);
      } finally {
        connection.stream.uncork?.();
      }
    }

    override _getRows(connection: Connection, rows?: number): void {
      if (!this.isSurrounded) return super._getRows(connection, rows);
      connection.execute();
      sendWithoutWaiting(connection, END);
      connection.sync();
    }
  }

  return (client, sql, values, { readCommitted = false, timeout } = {}) => {
    const answer = new Promise<unknown[]>((resolve, reject) => {
      const hasValues = Boolean(values?.length);
      const statement = new Statement({
        text: readCommitted && !hasValues ? `${START}; ${sql}\n; ${END}` : sql,
        values,
        types,
        // In a transaction of its own, the last result is that of END.
        callback: (error, results) =>
          error ? reject(error) : resolve([results].flat().at(readCommitted ? -2 : -1)!.rows),
      });
      statement.isSurrounded = readCommitted && hasValues;
      // After a blocked event loop, pg's own timer would fail a statement whose answer is waiting to be read. So that
      // timer is put off for as long as possible, and `within` keeps the time.
      statement.query_timeout = timeout && MAX_TIMER_MS;
      // The query() of a subclass of Client may be async, and may reject without ever calling the callback.
      Promise.resolve(client.query(statement as unknown as Submittable)).catch(reject);
    });
    return timeout === undefined ? answer : within(timeout, 'Query read timeout: PostgreSQL', answer);
  };
}

function sendWithoutWaiting(connection: Connection, text: string): void {
  connection.parse({ text });
  connection.bind({});
  connection.execute();
}

function ownTypes({ arrayParser }: PgTypes): object {
  requireMethods('pg', 'types.arrayParser', arrayParser, ['create']);
  const parsers = new Map<number, Parser>();
  for (const [type, arrayType, parse] of TYPES) {
    parsers.set(type, parse).set(arrayType, (text) => arrayParser.create(text, parse).parse());
  }
  return { getTypeParser: (type: number) => parsers.get(type) ?? asText };
}
