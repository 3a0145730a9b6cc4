import ms from 'ms';
import type { Counts, LiveInstance, Overview } from '../index';
import { age, counted, table, time, type Cell } from './text';

/** The counts of each stream and type. The column of throttled messages is shown only if there are any. */
export function countsTable({ streams, totals, window }: Overview): string {
  const cells = (counts: Counts): Cell[] => [
    counts.due,
    ...(totals.throttled > 0 ? [counts.throttled] : []),
    counts.delayed,
    counts.parked,
    counts.inProgress,
    counts.succeeded,
    counts.failed,
    counts.cancelled,
    age(counts.lag),
    counts.recent.succeeded + counts.recent.failed,
  ];
  const rows = streams.flatMap(({ stream, paused, types, ...counts }) => {
    const name = paused ? `${stream} (paused)` : stream;
    if (types.length === 0) return [[name, undefined, ...cells(counts)]];
    return types.map((row) => [name, row.type, ...cells(row)]);
  });
  if (rows.length > 1) rows.push(['Total', '', ...cells(totals)]);
  const due = totals.throttled > 0 ? ['DUE', 'THROTTLED'] : ['DUE'];
  const states = [...due, 'DELAYED', 'PARKED', 'IN PROGRESS', 'SUCCEEDED', 'FAILED', 'CANCELLED'];
  return table(['STREAM', 'TYPE', ...states, 'LAG', `DONE IN ${ms(window)}`], rows);
}

/** A line for each backlog that will not move until somebody acts. */
export function backlogWarnings({ streams }: Overview): string {
  const lines = streams.flatMap(({ stream, due, blocked, consumers, types }) => [
    due > 0 && consumers === 0 && `'${stream}' has ${counted(due)} due, and no live worker consumes it.`,
    ...types.map(
      ({ type, unhandled }) =>
        unhandled > 0 &&
        consumers > 0 &&
        `'${stream}' has ${counted(unhandled)} of '${type}' due, and no live worker handles that type.`,
    ),
    ...types.flatMap(({ type, behindUnhandled = [] }) =>
      behindUnhandled.map(
        ({ type: blockedBy, count }) =>
          `'${stream}' has ${counted(count)} of '${type}' behind the ordering key of '${blockedBy}', ` +
          'which no live worker handles.',
      ),
    ),
    blocked > 0 && `'${stream}' has ${counted(blocked)} behind a failure of their ordering key. See: list --blocking`,
  ]);
  return lines.filter(Boolean).join('\n');
}

export function instancesTable(instances: LiveInstance[]): string {
  if (instances.length === 0) return 'No worker is live.';
  const rows = instances.map(({ instanceId, stopping, sharesId, consumers, startedAt, seenAt, holding }) => [
    `${instanceId}${stopping ? ' (stopping)' : ''}${sharesId ? ' (shares its id)' : ''}`,
    Object.keys(consumers).join(', '),
    time(startedAt),
    time(seenAt),
    holding.map(({ type, count }) => `${count} ${type}`).join(', ') || undefined,
  ]);
  return table(['INSTANCE', 'STREAMS', 'STARTED', 'SEEN', 'HOLDS'], rows);
}
