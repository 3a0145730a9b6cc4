import { randomUUID } from 'node:crypto';
import { NIL } from 'uuid';
import type { Connection } from '../storage/connection';
import type { Columns, Sql } from '../storage/sql';
import { readJson } from '../support/read-json';

/** A message that was chosen. It holds a place for as long as its row has the token, so no way out has to give one back. */
export interface Place {
  readonly id: string;
  readonly token: string;
  readonly groupId: string;
}

/** Where those who claim the same types of the same stream have got to. Instants are by the database's clock. */
export interface Lane {
  readonly stream: string;
  /** The group that was served last. */
  readonly after: string;
  readonly servedAt: number;
  /** Until then, it asks lanes that were served later to leave it a share of the throttle's own limits. */
  readonly wantsUntil?: number;
}

/** What each turn reads and writes, in the throttle's row. */
export interface State {
  readonly places: readonly Place[];
  readonly lanes: Readonly<Record<string, Lane>>;
}

/** The throttle's row. All is null if it has none yet. */
export interface ThrottleRow {
  readonly revision: string | null;
  readonly rulesRevision: string | null;
  readonly state: string | null;
}

interface Stored {
  /** For each token, the id of a message and of its group in turns. */
  readonly claims?: Record<string, string[]>;
  readonly lanes?: State['lanes'];
}

export function parseState(text: string | null): State {
  const { claims = {}, lanes = {} } = readJson(text ?? '{}') as Stored;
  const places: Place[] = [];
  for (const [token, ids] of Object.entries(claims)) {
    for (let at = 0; at < ids.length; at += 2) places.push({ id: ids[at]!, token, groupId: ids[at + 1]! });
  }
  return { places, lanes };
}

export function stateText({ places, lanes }: State): string {
  const claims: Record<string, string[]> = {};
  for (const { id, token, groupId } of places) (claims[token] ??= []).push(id, groupId);
  return JSON.stringify({ claims, lanes } satisfies Stored);
}

/** The revision comes first, so where these are read one by one, a change in between makes the claim fail. */
export function throttleColumns(sql: Sql, name: string): Columns {
  const read = (column: string): string =>
    `(SELECT h.${column} FROM ${sql.lookup('throttle', 'h')} WHERE h.name = ${sql.value('name', name)})`;
  return { revision: read('revision'), rulesRevision: read('rules_revision'), state: read('state') };
}

export async function createThrottle(connection: Connection, name: string): Promise<void> {
  await connection.insertIfAbsent('throttle', { name, revision: randomUUID(), rules_revision: NIL, state: '{}' });
}
