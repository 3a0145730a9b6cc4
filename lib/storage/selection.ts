import type { MessageState } from '../contracts/message';
import { storageExtensions } from './extensions';
import type { Selection } from './selection-fields';
import { allOf, contains, type Condition, type Sql } from './sql';

export const FINISHED: readonly MessageState[] = ['Succeeded', 'Failed', 'Cancelled'];

/** A selection that says nothing of states. */
export type BodySelection = Omit<Selection, 'states'>;

/**
 * Turns a selection into SQL. A message is in `pending` or in `outcome`, never in both. This gives a FROM and WHERE for
 * each of the two tables that can hold a match, with the table named `m`. Searching them apart lets each use its own
 * indexes, and leaves the wide `body` table alone unless the selection needs it.
 */
export function sources(sql: Sql, selection: Selection): string[] {
  const source = (table: 'pending' | 'outcome', ofTable: Condition[] | undefined): string[] => {
    if (!ofTable) return [];
    const ofBody = bodyConditions(sql, selection).filter(Boolean);
    const ofFeatures = storageExtensions().flatMap((extension) => extension.select?.(sql, 'm.id', selection) ?? []);
    const isById = selection.ids !== undefined || ofFeatures.some(Boolean);
    const from = isById ? sql.lookup(table, 'm', 'background') : sql.scan(table, 'm', 'background');
    const join = ofBody.length > 0 ? `JOIN ${sql.lookup('body', 'b', 'background')} ON b.id = m.id` : '';
    const conditions = [...ofTable, ...commonConditions(sql, selection), ...ofFeatures, ...ofBody];
    return [`FROM ${from} ${join} WHERE ${allOf(conditions)}`];
  };
  return [
    ...source('pending', pendingConditions(sql, selection)),
    ...source('outcome', outcomeConditions(sql, selection)),
  ];
}

/** Undefined if no unfinished message can match. */
function pendingConditions(sql: Sql, s: Selection): Condition[] | undefined {
  const wantsWaiting = s.states.includes('New');
  const wantsRunning = s.states.includes('InProgress');
  const needsOutcome = needsError(s) || s.finishedAfter !== undefined || s.finishedBefore !== undefined;
  if ((!wantsWaiting && !wantsRunning) || needsOutcome || s.blocking) return undefined;
  return [
    !wantsRunning && `(m.lease_until IS NULL OR m.lease_until <= ${sql.now})`,
    (!wantsWaiting || s.owner !== undefined) && `m.lease_until > ${sql.now}`,
    s.owner && sql.equals('m.owner', s.owner),
    s.delayed !== undefined && `m.available_at ${s.delayed ? '>' : '<='} ${sql.now}`,
    s.parked !== undefined && `m.parked = '${Number(s.parked)}'`,
  ];
}

/** Undefined if no finished message can match. */
function outcomeConditions(sql: Sql, s: Selection): Condition[] | undefined {
  const states = FINISHED.filter((state) => s.states.includes(state));
  if (states.length === 0 || s.owner !== undefined || s.delayed || s.parked) return undefined;
  return [
    states.length < FINISHED.length && `m.state IN ('${states.join("', '")}')`,
    // The planner uses the partial index of unsuccessful messages only if the query has that index's very condition.
    (!states.includes('Succeeded') || needsError(s) || s.blocking) && `m.state <> 'Succeeded'`,
    s.errorName !== undefined && sql.equals('m.error_name', s.errorName),
    s.errorMessage !== undefined && sql.equals('m.error_message', s.errorMessage),
    s.errorContains && contains(sql, 'm.error_message', s.errorContains),
    s.blocking !== undefined && `m.blocks_key IS ${s.blocking ? 'NOT NULL' : 'NULL'}`,
    s.finishedAfter !== undefined && `m.finished_at >= ${sql.value('instant', s.finishedAfter)}`,
    s.finishedBefore !== undefined && `m.finished_at < ${sql.value('instant', s.finishedBefore)}`,
  ];
}

function needsError(s: Selection): boolean {
  return [s.errorName, s.errorMessage, s.errorContains].some((text) => text !== undefined);
}

function commonConditions(sql: Sql, s: Selection): Condition[] {
  return [
    s.ids && sql.among('m.id', 'id', s.ids),
    ...idBounds('m.id', sql, s),
    s.idEndsWith && `right(CAST(m.id AS char(36)), ${s.idEndsWith.length}) = ${sql.value('name', s.idEndsWith)}`,
    s.stream && sql.equals('m.stream', s.stream),
    s.type && sql.equals('m.type', s.type),
  ];
}

/** The conditions on the table `body`, which must be named `b`. */
export function bodyConditions(sql: Sql, s: BodySelection): Condition[] {
  const conditions = [
    s.entityId && sql.equals('b.entity_id', s.entityId),
    s.userId && sql.equals('b.user_id', s.userId),
    s.tenantId && sql.equals('b.tenant_id', s.tenantId),
    s.correlationId && sql.equals('b.correlation_id', s.correlationId),
    s.orderingKey && sql.equals('b.ordering_key', s.orderingKey),
    s.createdAfter !== undefined && `b.created_at >= ${sql.value('instant', s.createdAfter)}`,
    s.createdBefore !== undefined && `b.created_at < ${sql.value('instant', s.createdBefore)}`,
  ];
  // The bounds on the id are repeated here. A planner does not carry a range across a join, and would read `body` from
  // its start for every page.
  return conditions.some(Boolean) ? [...conditions, ...idBounds('b.id', sql, s)] : [];
}

function idBounds(column: string, sql: Sql, s: BodySelection): Condition[] {
  return [
    s.idAbove && `${column} > ${sql.value('id', s.idAbove)}`,
    s.idBelow && `${column} < ${sql.value('id', s.idBelow)}`,
    s.idAtMost && `${column} <= ${sql.value('id', s.idAtMost)}`,
  ];
}
