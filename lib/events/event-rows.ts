// A published event is stored as a finished message, and has a row in the table `event` as well. That row's `delivered_to`
// lists the subscribers that have had the event, as in `/billing/mail/`. Its `checked` says whether a worker has compared
// that list with the subscriptions since the event committed.
import type { Sql } from '../storage/sql';
import { SEPARATOR } from './define-event';
import { allSubscriptions } from './subscriptions';

/** Is put in front of `delivered_to` when an event is cancelled. It is unambiguous, since no subscriber's name is empty. */
export const CANCELLED = SEPARATOR + SEPARATOR;

/** A SQL condition that the message of the row `t` of `event` has been neither purged nor deleted. */
export function isKept(sql: Sql): string {
  return `(SELECT b.id FROM ${sql.lookup('body', 'b')} WHERE b.id = t.id) IS NOT NULL`;
}

/** A SQL condition that some subscription has not had the event in the row `e` of `event`. */
export function isMissed(sql: Sql): string {
  return `EXISTS (SELECT 1 FROM (${allSubscriptions(sql)}) s
    WHERE s.event = e.type AND ${lacks('e.delivered_to', `concat('${SEPARATOR}', s.name, '${SEPARATOR}')`)})`;
}

/** A SQL condition that a column does not contain `text`, which is a SQL expression. */
export function lacks(column: string, text: string): string {
  return `replace(${column}, ${text}, '') = ${column}`;
}
