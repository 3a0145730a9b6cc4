import { readFileSync } from 'node:fs';
import path from 'node:path';
import { Command, CommanderError, Option } from 'commander';
import { addActionCommands } from './action-commands';
import { CommandContext } from './command-context';
import { addEraseCommand } from './erase-command';
import { EXIT, exitCodeOf, reasonOf } from './errors';
import { addMessageCommands } from './message-commands';
import { addScheduleCommands } from './schedule-commands';
import { addSetupCommands } from './setup-commands';
import { addSignalCommand } from './signal-command';
import { addStatusCommands } from './status-commands';
import { addStreamCommands } from './stream-commands';
import { addSubscriptionCommands } from './subscription-commands';
import type { ProcessIo } from './terminal';
import { addThrottleCommands } from './throttle-commands';

const EXAMPLES = `
Examples:
  typeorm-outbox -d dist/data-source.js status
  typeorm-outbox list --entity order-42 --state failed
  typeorm-outbox retry --type invoice.send --finished-since 2h
  typeorm-outbox purge --state succeeded --older-than 30d --yes

Exit codes: 0 done, 1 failed or declined, 2 wrong usage.`;

/** Runs one command line, and resolves with its exit code. It never rejects. */
export async function runCli(args: readonly string[], io: ProcessIo): Promise<number> {
  const program = new Command('typeorm-outbox');
  const context = new CommandContext(io, () => program.opts());
  try {
    configure(program, context, io);
    addStatusCommands(program, context);
    addStreamCommands(program, context);
    addMessageCommands(program, context);
    addActionCommands(program, context);
    addEraseCommand(program, context);
    addSignalCommand(program, context);
    addScheduleCommands(program, context);
    addSubscriptionCommands(program, context);
    addThrottleCommands(program, context);
    addSetupCommands(program, context);
    await program.parseAsync(args, { from: 'user' });
    return context.exitCode;
  } catch (error) {
    // Commander has already printed its own errors, and also throws after it has printed the help or the version.
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    context.terminal.error(reasonOf(error));
    return exitCodeOf(error);
  } finally {
    await context.close().catch(() => undefined);
  }
}

/** Call this before adding commands, because each command copies these settings when it is made. */
function configure(program: Command, context: CommandContext, { stdout, stderr }: ProcessIo): void {
  const manifest = readFileSync(path.join(__dirname, '..', '..', 'package.json'), 'utf8');
  const url = new Option('--url <url>', 'postgres://…, mysql://…, mariadb://… or mssql://… (default: DATABASE_URL)');
  program
    .description('See and fix the messages, jobs, workflows, schedules, subscriptions and throttles of typeorm-outbox.')
    .version((JSON.parse(manifest) as { version: string }).version)
    .option('-d, --data-source <file>', "a file that exports a DataSource, as for TypeORM's CLI")
    .addOption(url.conflicts('dataSource'))
    .option('--schema <name>', 'the database schema of the tables (default: MESSAGING_SCHEMA, or outbox)')
    .option('--json', 'print JSON')
    .addHelpText('after', EXAMPLES)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => stdout.write(text),
      writeErr: (text) => stderr.write(text),
      outputError(text) {
        const reason = text.replace(/^error: /, '').trim();
        context.terminal.error(reason.replaceAll('\n', ' '));
      },
    })
    .exitOverride();
}
