import { Option, type Command } from 'commander';
import { serveDashboard } from '../dashboard/index';
import { schemaSql, type SchemaSqlOptions } from '../index';
import type { CommandContext } from './command-context';
import { wholeNumber } from './parsers';

/** Adds the commands `migrate`, `schema` and `dashboard`. */
export function addSetupCommands(program: Command, context: CommandContext): void {
  program
    .command('migrate')
    .description('create or upgrade the tables')
    .action(async () => {
      await (await context.messaging()).migrate();
      context.report({ schema: context.schema }, () => `The schema '${context.schema}' is ready for use.`);
    });

  const kind = new Option('--database <kind>', "default: the named database's kind, or else postgres");
  program
    .command('schema')
    .description('print the SQL that migrate would run, without connecting')
    .addOption(kind.choices(['postgres', 'mssql', 'mysql', 'mariadb']))
    .option('--from <version>', 'the version that the database has (default: none)', wholeNumber)
    .option('--to <version>', 'the version to reach (default: the latest)', wholeNumber)
    .action(async (flags: Partial<SchemaSqlOptions>) => {
      const database = flags.database ?? (await context.databaseType()) ?? 'postgres';
      const sql = schemaSql({ ...flags, database: database as SchemaSqlOptions['database'], schema: context.schema });
      context.report({ database, sql }, () => sql.trimEnd());
    });

  program
    .command('dashboard')
    .description('serve the dashboard on loopback, behind a random token, until Ctrl-C')
    .option('-p, --port <port>', 'default: any free port', wholeNumber)
    .option('--read-only', 'allow no changes')
    .action(async ({ port, readOnly = false }: { port?: number; readOnly?: boolean }) => {
      const messaging = await context.messaging();
      // This read fails if the tables are missing, which is better reported in the terminal than on a page.
      await messaging.admin.depth();
      const server = await serveDashboard(messaging, { port, readOnly });
      const stopped = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
      context.report({ url: server.url }, () => `The dashboard is at ${server.url}\nPress Ctrl-C to stop.`);
      await stopped;
      await server.close();
    });
}
