import { readFileSync } from 'node:fs';
import path from 'node:path';
import { Command, CommanderError, Option } from 'commander';
import { addActionCommands } from './action-commands';
import { addEraseCommand } from './erase-command';
import { EXIT, exitCodeOf, reasonOf } from './errors';
import { addMessageCommands } from './message-commands';
import { addScheduleCommands } from './schedule-commands';
import { Session } from './session';
import { addSetupCommands } from './setup-commands';
import { addSignalCommand } from './signal-command';
import { addStatusCommands } from './status-commands';
import { addSubscriptionCommands } from './subscription-commands';
import type { Surroundings } from './terminal';
import { addThrottleCommands } from './throttle-commands';

const EXAMPLES = `
Examples:
  typeorm-outbox -d dist/data-source.js status
  typeorm-outbox list --entity order-42 --state failed
  typeorm-outbox retry --type invoice.send --finished-since 2h
  typeorm-outbox purge --state succeeded --older-than 30d --yes

Exit codes: 0 done, 1 failed or declined, 2 wrong usage.`;

/** Runs one command line, and resolves with its exit code. It never rejects. */
export async function runCli(args: readonly string[], surroundings: Surroundings): Promise<number> {
  const program = new Command('typeorm-outbox');
  const session = new Session(surroundings, () => program.opts());
  try {
    configure(program, session, surroundings);
    for (const add of [
      addStatusCommands,
      addMessageCommands,
      addActionCommands,
      addEraseCommand,
      addSignalCommand,
      addScheduleCommands,
      addSubscriptionCommands,
      addThrottleCommands,
      addSetupCommands,
    ]) {
      add(program, session);
    }
    await program.parseAsync(args, { from: 'user' });
    return session.exitCode;
  } catch (error) {
    // Commander has already printed its own errors, and also throws after it has printed the help or the version.
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    session.terminal.error(reasonOf(error));
    return exitCodeOf(error);
  } finally {
    await session.close().catch(() => undefined);
  }
}

/** Call this before adding commands, because each command copies these settings when it is made. */
function configure(program: Command, session: Session, { stdout, stderr }: Surroundings): void {
  const manifest = readFileSync(path.join(__dirname, '..', '..', 'package.json'), 'utf8');
  program
    .description('See and fix the messages, jobs, workflows, schedules, subscriptions and throttles of typeorm-outbox.')
    .version((JSON.parse(manifest) as { version: string }).version)
    .option('-d, --data-source <file>', "a file that exports a DataSource, as for TypeORM's CLI")
    .addOption(
      new Option('--url <url>', 'postgres://…, mysql://…, mariadb://… or mssql://… (default: DATABASE_URL)').conflicts(
        'dataSource',
      ),
    )
    .option('--schema <name>', 'the database schema of the tables (default: MESSAGING_SCHEMA, or outbox)')
    .option('--json', 'print JSON')
    .addHelpText('after', EXAMPLES)
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => stdout.write(text),
      writeErr: (text) => stderr.write(text),
      outputError: (text) =>
        session.terminal.error(
          text
            .replace(/^error: /, '')
            .trim()
            .replace(/\n/g, ' '),
        ),
    })
    .exitOverride();
}
