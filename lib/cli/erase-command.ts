import { InvalidArgumentError, type Command } from 'commander';
import type { Duration } from '../index';
import type { CommandContext } from './command-context';
import { EXIT, UsageError } from './errors';
import { toFilter, type FilterFlags } from './filter-flags';
import { parseDuration } from './parsers';
import { counted, figure, printable } from './text';

interface EraseFlags extends Pick<FilterFlags, 'user' | 'tenant' | 'entity'> {
  timeout?: Duration;
  yes?: true;
}

/** Adds the command `erase`. */
export function addEraseCommand(program: Command, context: CommandContext): void {
  program
    .command('erase')
    .description('for a deletion request: cancel messages, and delete them with all that has copied their data')
    .option('--user <id>', 'with this user id', onlyOnce)
    .option('--tenant <id>', 'with this tenant id', onlyOnce)
    .option('--entity <id>', 'with this entity id', onlyOnce)
    .option('--timeout <duration>', 'how long to wait for running handlers to stop (default: 10s)', parseDuration)
    .option('-y, --yes', 'do not ask')
    .action((flags: EraseFlags) => erase(context, flags));
}

/**
 * Refuses a repeated flag. Commander would keep only the last id, and the operator would believe that all were erased.
 */
function onlyOnce(id: string, earlier?: string): string {
  if (earlier !== undefined) throw new InvalidArgumentError('Give one, and run the command again for another.');
  return id;
}

async function erase(context: CommandContext, { timeout, yes, ...ids }: EraseFlags): Promise<void> {
  const conditions = Object.entries(ids).map(([name, id]) => `the ${name} '${printable(id)}'`);
  if (conditions.length === 0) throw new UsageError('Say whose messages to erase: --user, --tenant or --entity.');
  const filter = toFilter(ids);
  const admin = await context.admin();
  if (!yes) {
    const what = `${counted(await admin.count(filter))} of ${conditions.join(' and ')}`;
    const statement = `This will erase ${what}, and all that has copied their data. It cannot be undone.`;
    if (!(await context.terminal.confirm(statement))) throw new Error('Nothing was changed.');
  }
  const result = await admin.erase(filter, { timeout });
  context.report(result, () => `Erased ${counted(result.erased)}.`);
  if (result.remaining === 0) return;
  context.exitCode = EXIT.failed;
  context.terminal.error(`Still running or locked: ${figure(result.remaining)}. Run it again.`);
}
