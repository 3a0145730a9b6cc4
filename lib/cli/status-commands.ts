import type { Command } from 'commander';
import ms from 'ms';
import type { Counts, LiveInstance, Overview } from '../index';
import { EXIT } from './errors';
import type { Session } from './session';
import { unattended } from './subscription-commands';
import { age, counted, table, time, type Cell } from './text';

/** Adds the commands `status`, `health`, `pause` and `resume`. */
export function addStatusCommands(program: Command, session: Session): void {
  program
    .command('status')
    .description('show counts, lag and throughput by stream and type, and the live workers')
    .option('--window <duration>', 'the time over which throughput is measured', '5m')
    .action(async ({ window }: { window: string }) => {
      const admin = await session.admin();
      const [overview, instances] = [await admin.overview({ window }), await admin.instances()];
      const subscriptions = await admin.subscriptions.list();
      session.report({ ...overview, instances, subscriptions }, () =>
        [countsTable(overview), warnings(overview), unattended(subscriptions), instancesTable(instances)]
          .filter(Boolean)
          .join('\n\n'),
      );
    });

  program
    .command('health')
    .description('check the database and the lag; exit with 1 on a problem')
    .option('--max-lag <duration>', 'the longest that a due message may have waited for a worker')
    .option('--stream <names...>', 'count the lag of these streams only')
    .action(async ({ maxLag, stream }: { maxLag?: string; stream?: string[] }) => {
      const health = await (await session.admin()).health({ maxLag, streams: stream });
      const problems = health.problems.map(({ check, message }) => `${check}: ${message}`);
      const throttled = health.throttled ? ` Throttles hold back ${counted(health.throttled)}.` : '';
      session.report(
        health,
        () => problems.join('\n') || `Healthy. Lag: ${age(health.lag ?? 0) ?? 'none'}.${throttled}`,
      );
      if (!session.isJson)
        for (const { message } of health.warnings ?? []) session.terminal.note(`warning: ${message}`);
      if (!health.healthy) session.exitCode = EXIT.failed;
    });

  program
    .command('pause')
    .description('stop every worker from claiming in a stream')
    .argument('<stream>', 'the name of the stream')
    .option('--force', 'pause a stream that has no messages and no consumer yet')
    .action(async (stream: string, { force }: { force?: true }) => {
      if (!force) await requireStream(session, stream, ' Pass --force to pause it anyway.');
      const changed = await (await session.admin()).pause(stream);
      session.report({ stream, paused: true, changed }, () =>
        changed ? `Paused '${stream}'. What is running will finish.` : `'${stream}' was already paused.`,
      );
    });

  program
    .command('resume')
    .description('let workers claim in a paused stream again')
    .argument('<stream>', 'the name of the stream')
    .action(async (stream: string) => {
      const changed = await (await session.admin()).resume(stream);
      if (!changed) await requireStream(session, stream);
      session.report({ stream, paused: false, changed }, () =>
        changed ? `Resumed '${stream}'.` : `'${stream}' was not paused.`,
      );
    });
}

/** Throws for an unknown stream. A misspelt name would otherwise seem to work, while the real stream carried on. */
async function requireStream(session: Session, stream: string, hint = ''): Promise<void> {
  const known = (await (await session.admin()).overview()).streams.map((row) => row.stream);
  if (!known.includes(stream)) throw new Error(`There is no stream '${stream}', only ${known.join(', ')}.${hint}`);
}

function countsTable({ streams, totals, window }: Overview): string {
  const cells = (counts: Counts): Cell[] => [
    ...[
      counts.due,
      ...(totals.throttled > 0 ? [counts.throttled] : []),
      counts.delayed,
      counts.parked,
      counts.inProgress,
      counts.succeeded,
      counts.failed,
    ],
    ...[counts.cancelled, age(counts.lag), counts.recent.succeeded + counts.recent.failed],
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

function warnings({ streams }: Overview): string {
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
        ({ type: inTheWay, count }) =>
          `'${stream}' has ${counted(count)} of '${type}' behind the ordering key of '${inTheWay}', which no live worker handles.`,
      ),
    ),
    blocked > 0 && `'${stream}' has ${counted(blocked)} behind a failure of their ordering key. See: list --blocking`,
  ]);
  return lines.filter(Boolean).join('\n');
}

function instancesTable(instances: LiveInstance[]): string {
  if (instances.length === 0) return 'No worker is live.';
  const rows = instances.map(({ instanceId, stopping, sharesId, consumers, startedAt, seenAt, holding }) => [
    `${instanceId}${stopping ? ' (stopping)' : ''}${sharesId ? ' (shares its id)' : ''}`,
    ...[Object.keys(consumers).join(', '), time(startedAt), time(seenAt)],
    holding.map(({ type, count }) => `${count} ${type}`).join(', ') || undefined,
  ]);
  return table(['INSTANCE', 'STREAMS', 'STARTED', 'SEEN', 'HOLDS'], rows);
}
