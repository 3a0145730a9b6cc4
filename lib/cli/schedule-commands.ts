import type { Command } from 'commander';
import type { CommandContext } from './command-context';
import { wholeNumber } from './parsers';
import { table, time } from './text';

interface ListFlags {
  type?: string;
  tenant?: string;
  after?: string;
  limit: number;
}

/** Adds the command `schedules` and its subcommands. */
export function addScheduleCommands(program: Command, context: CommandContext): void {
  const schedules = program.command('schedules').description('list, enable, disable and run recurring schedules');
  const unknown = (id: string): Error => new Error(`There is no schedule '${id}'. To see them, run: schedules`);

  schedules
    .command('list', { isDefault: true })
    .description('list the schedules, with their next runs (the default)')
    .option('--type <name>', 'of this job')
    .option('--tenant <id>', 'of this tenant')
    .option('--after <id>', 'continue from the last id of the page before')
    .option('-n, --limit <count>', 'how many to show', wholeNumber, 500)
    .action(async ({ type, tenant, after, limit }: ListFlags) => {
      const all = await (await context.admin()).schedules.list({ jobType: type, tenantId: tenant, after, limit });
      const rows = all.map((schedule) => [
        schedule.id,
        schedule.jobType,
        schedule.cron,
        schedule.timeZone,
        schedule.tenantId,
        schedule.enabled ? time(schedule.nextRunAt) : 'disabled',
        time(schedule.lastRunAt),
      ]);
      const head = ['ID', 'JOB', 'CRON', 'ZONE', 'TENANT', 'NEXT RUN', 'LAST RUN'];
      context.report(all, () => (rows.length > 0 ? table(head, rows) : 'No schedules.'));
      if (all.length === limit) context.terminal.note(`There may be more. Add --after '${all.at(-1)!.id}'`);
    });

  const switches = [
    ['enable', 'resume a schedule at its next occurrence', 'Enabled'],
    ['disable', 'stop a schedule from firing', 'Disabled'],
  ] as const;
  for (const [name, description, done] of switches) {
    schedules
      .command(name)
      .description(description)
      .argument('<id>', 'the id of the schedule')
      .action(async (id: string) => {
        if (!(await (await context.admin()).schedules[name](id))) throw unknown(id);
        context.report({ id, enabled: name === 'enable' }, () => `${done} '${id}'.`);
      });
  }

  schedules
    .command('run')
    .description('write one extra job for a schedule, due now')
    .argument('<id>', 'the id of the schedule')
    .action(async (id: string) => {
      const jobId = await (await context.admin()).schedules.run(id);
      if (jobId === undefined) throw unknown(id);
      context.report({ id, jobId }, () => `Scheduled the job ${jobId}.`);
    });
}
