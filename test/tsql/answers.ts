import type { Row, Sent } from './driver-stub';

/** The state of the imagined database. The calls are made once in each. */
export interface Scene {
  readonly snapshots: boolean;
  /** What a caller's cancel finds. */
  readonly message: 'waiting' | 'running' | 'blocking';
}

export const SCENES: readonly Scene[] = [true, false].flatMap((snapshots) =>
  (['waiting', 'running', 'blocking'] as const).map((message) => ({ snapshots, message })),
);

export const ID = '01900000-0000-7000-8000-000000000001';
export const TOKEN = '01900000-0000-7000-8000-000000000002';

export const SUBSCRIPTION = { type: 'a/mail', event: 'a', name: 'mail', stream: 's', priority: null };

/** Stands for a locked row of any table. */
const LOCKED: Row = {
  ...{ id: ID, stream: 's', type: 'a', orderingKey: 'o', attempts: 1, token: TOKEN, owner: 'one', priority: 0 },
  ...{ charged: true, recovered: false, lockedKey: ID, digest: 1 },
};

function locked({ sql }: Sent, { message }: Scene): Row[] {
  if (sql.includes('outbox_cancel')) return message === 'waiting' ? [LOCKED] : [];
  if (sql.includes('AS "deliveredTo"')) return [{ ...LOCKED, position: 1, deliveries: 0, deliveredTo: '/', isKept: 1 }];
  if (sql.includes('AS "revision"'))
    return [{ ...LOCKED, id: 'nightly', revision: TOKEN, tenantId: null, lastRunAt: null, nextRunAt: -1 }];
  if (!sql.includes('AS "state"')) return [{ ...LOCKED, cancelRequested: Number(message === 'waiting') }];
  return [{ ...LOCKED, state: 'Failed', blocksKey: message === 'blocking' ? 'o' : null, finishedAt: 0 }];
}

type Answer = readonly [pattern: RegExp, rows: (sent: Sent, scene: Scene) => Row[]];

/** Just enough for each operation to go on to its last statement. A read that is not listed finds nothing. */
const ANSWERS: readonly Answer[] = [
  [/SELECT SCHEMA_NAME\(\)/, () => [{ schema_name: 'dbo' }]],
  [/AS isOn FROM sys\.databases/, (_, { snapshots }) => [{ isOn: snapshots }]],
  // The tables are missing for a migration of our own, and empty for one in the caller's transaction.
  [/SELECT OBJECT_ID\(.*\) AS value/, ({ inTransaction }) => [{ value: inTransaction ? 1 : null }]],
  [/SELECT MAX\(version\) AS value/, () => [{ value: null }]],
  [/ AS "isCurrent"/, () => [{ isCurrent: 1 }]],
  [/SELECT name FROM @behind/, () => [{ name: 'pending' }]],
  [/SELECT @status AS status/, () => [{ status: 0 }]],
  [/ AS "?now"?;*\s*(COMMIT;)?$/, () => [{ now: 0 }]],
  [/ AS (n|count|changed|answer)\b/, () => [{ n: 1, count: 1, changed: 1, answer: 1 }]],
  [/SELECT @paused AS paused/, () => [{ paused: false, more: false, contended: null, id: null }]],
  [/ AS "lines"/, () => [{ lines: null }]],
  [/ AS busy\b/, () => [{ busy: 1 }]],
  [/SELECT t\.(id|stream|type) AS "[^]*IN \(SELECT id FROM @/, locked],
  [/AS "mayBePending"/, (_, { message }) => [{ mayBePending: 1, blocksKey: message === 'blocking' ? 1 : null }]],
  // Half of the scenes so reach the transactions that stay open.
  [/ AS stale\b/, (_, { snapshots }) => [{ stale: snapshots }]],
  [/t\.event AS "event"/, () => [SUBSCRIPTION]],
  [/SELECT t\.id FROM \S+\[event\]|AS "publishedAt"/, () => [{ id: ID, publishedAt: 0 }]],
  [/SELECT e\.deliveries FROM/, () => [{ deliveries: 2 }]],
  [/AS "isOld"/, () => [{ id: ID, isKept: 1, isOld: 1 }]],
  [/SELECT DISTINCT r\.message_id AS id FROM/, () => [{ id: ID }]],
  [/AND t\.id <= /, () => [{ id: ID }]],
  [/SELECT i\.boot_id FROM/, () => [{ boot_id: TOKEN }]],
  [/SELECT DISTINCT p\.id, p\.stream/, () => [{ id: TOKEN, stream: 's' }]],
];

/** One result set for each pattern that the batch matches, in the order in which they stand in it. */
export function answer(sent: Sent, scene: Scene): Row[][] {
  return ANSWERS.filter(([pattern]) => pattern.test(sent.sql))
    .sort(([a], [b]) => sent.sql.search(a) - sent.sql.search(b))
    .map(([, rows]) => rows(sent, scene));
}
