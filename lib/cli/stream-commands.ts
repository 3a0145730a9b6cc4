import type { Command } from 'commander';
import type { CommandContext } from './command-context';

/** Adds the commands `pause` and `resume`. */
export function addStreamCommands(program: Command, context: CommandContext): void {
  program
    .command('pause')
    .description('stop every worker from claiming in a stream')
    .argument('<stream>', 'the name of the stream')
    .option('--force', 'pause a stream that has no messages and no consumer yet')
    .action(async (stream: string, { force }: { force?: true }) => {
      if (!force) await requireStream(context, stream, ' Pass --force to pause it anyway.');
      const changed = await (await context.admin()).pause(stream);
      context.report({ stream, paused: true, changed }, () =>
        changed ? `Paused '${stream}'. What is running will finish.` : `'${stream}' was already paused.`,
      );
    });

  program
    .command('resume')
    .description('let workers claim in a paused stream again')
    .argument('<stream>', 'the name of the stream')
    .action(async (stream: string) => {
      const changed = await (await context.admin()).resume(stream);
      if (!changed) await requireStream(context, stream);
      context.report({ stream, paused: false, changed }, () =>
        changed ? `Resumed '${stream}'.` : `'${stream}' was not paused.`,
      );
    });
}

/** Throws for an unknown stream. A misspelt name would otherwise seem to work, while the real stream carried on. */
async function requireStream(context: CommandContext, stream: string, hint = ''): Promise<void> {
  const known = (await (await context.admin()).overview()).streams.map((row) => row.stream);
  if (!known.includes(stream)) throw new Error(`There is no stream '${stream}', only ${known.join(', ')}.${hint}`);
}
