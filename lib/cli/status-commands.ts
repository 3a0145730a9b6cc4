import type { Command } from 'commander';
import type { CommandContext } from './command-context';
import { EXIT } from './errors';
import { backlogWarnings, countsTable, instancesTable } from './status-text';
import { unhandledWarnings } from './subscription-commands';
import { age, counted } from './text';

/** Adds the commands `status` and `health`. */
export function addStatusCommands(program: Command, context: CommandContext): void {
  program
    .command('status')
    .description('show counts, lag and throughput by stream and type, and the live workers')
    .option('--window <duration>', 'the time over which throughput is measured', '5m')
    .action(async ({ window }: { window: string }) => {
      const admin = await context.admin();
      const overview = await admin.overview({ window });
      const instances = await admin.instances();
      const subscriptions = await admin.subscriptions.list();
      context.report({ ...overview, instances, subscriptions }, () =>
        [countsTable(overview), backlogWarnings(overview), unhandledWarnings(subscriptions), instancesTable(instances)]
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
      const health = await (await context.admin()).health({ maxLag, streams: stream });
      const problems = health.problems.map(({ check, message }) => `${check}: ${message}`);
      const throttled = health.throttled ? ` Throttles hold back ${counted(health.throttled)}.` : '';
      context.report(
        health,
        () => problems.join('\n') || `Healthy. Lag: ${age(health.lag ?? 0) ?? 'none'}.${throttled}`,
      );
      if (!context.isJson) {
        for (const { message } of health.warnings ?? []) context.terminal.note(`warning: ${message}`);
      }
      if (!health.healthy) context.exitCode = EXIT.failed;
    });
}
