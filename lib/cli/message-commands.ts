import type { Command } from 'commander';
import { z } from 'zod';
import type { MessageDetails } from '../index';
import type { CommandContext } from './command-context';
import { describe, stateOf } from './describe';
import { UsageError } from './errors';
import { addFilterFlags, toFilter, type FilterFlags } from './filter-flags';
import { wholeNumber } from './parsers';
import { shortError, counted, figure, table, time } from './text';

interface ListFlags extends FilterFlags {
  limit: number;
  cursor?: string;
  oldestFirst?: true;
  payload?: true;
}

interface FailureFlags extends FilterFlags {
  limit: number;
  similar?: true;
}

/** Adds the commands `list`, `show` and `failures`. */
export function addMessageCommands(program: Command, context: CommandContext): void {
  addFilterFlags(program.command('list').description('list messages, newest first'))
    .option('-n, --limit <count>', 'how many to show, up to 1000', wholeNumber, 50)
    .option('--cursor <cursor>', 'continue from the page before')
    .option('--oldest-first', 'start from the oldest')
    .option('--payload', 'include payloads')
    .action((flags: ListFlags) => list(context, flags));

  program
    .command('show')
    .description('show one message, with its payload, errors, result, progress and steps')
    .argument('<id>', 'the id of the message')
    .action(async (id: string) => {
      const message = await requireMessage(context, id);
      const deliveries = await (await context.admin()).deliveries(id);
      context.report({ ...message, deliveries }, () => describe(message, deliveries));
    });

  const failures = program.command('failures').description('group failed messages by type and error');
  addFilterFlags(failures, { withState: false })
    .option('-n, --limit <count>', 'how many groups to show', wholeNumber, 50)
    .option('--similar', 'also join errors that differ only by ids and numbers')
    .action((flags: FailureFlags) => listFailures(context, flags));
}

export async function requireMessage(context: CommandContext, id: string): Promise<MessageDetails> {
  if (!z.guid().safeParse(id.trim()).success) {
    throw new UsageError(`'${id}' is not a message id, which is a UUID. To find one, try: list --entity <id>`);
  }
  const message = await (await context.admin()).get(id);
  if (!message) throw new Error(`There is no message with the id ${id}. Retention may have removed it.`);
  return message;
}

async function listFailures(context: CommandContext, flags: FailureFlags): Promise<void> {
  const { limit, similar } = flags;
  const admin = await context.admin();
  const groups = await admin.failures({ ...toFilter(flags), limit, similar });
  const rows = groups.map(({ count, type, lastFailedAt, errorName, errorMessage, errorHash }) => [
    count,
    type,
    time(lastFailedAt),
    shortError({ name: errorName, message: errorMessage }),
    ...(similar ? [errorHash] : []),
  ]);
  const head = ['COUNT', 'TYPE', 'LAST', 'ERROR', ...(similar ? ['HASH'] : [])];
  context.report(groups, () => (rows.length ? table(head, rows) : 'No failures.'));
  if (groups.length < limit || context.isJson) return;
  const total = await admin.count({ ...toFilter(flags), state: 'Failed' });
  const shown = groups.reduce((sum, { count }) => sum + count, 0);
  const hint = similar ? '' : ' To join errors that differ only by ids and numbers, add --similar.';
  if (total > shown) context.terminal.note(`These are ${figure(shown)} of ${counted(total, 'failure')}.${hint}`);
}

async function list(context: CommandContext, flags: ListFlags): Promise<void> {
  const { limit, cursor, payload } = flags;
  const order = flags.oldestFirst ? 'oldest' : 'newest';
  const admin = await context.admin();
  const page = await admin.list({ ...toFilter(flags), limit, cursor, order, includePayload: payload });
  context.report(page, () => {
    if (page.messages.length === 0) return 'No messages match.';
    const head = ['ID', 'STATE', 'TYPE', 'STREAM', 'ENTITY', 'ATTEMPTS', 'CREATED', 'ERROR'];
    const rows = page.messages.map((message) => [
      message.id,
      stateOf(message),
      message.type,
      message.stream,
      message.entityId,
      message.attempts,
      time(message.createdAt),
      shortError(message.error),
      ...(payload ? [JSON.stringify(message.payload)] : []),
    ]);
    const more = page.nextCursor ? `\n\nFor the next page, add --cursor ${page.nextCursor}` : '';
    return table(payload ? [...head, 'PAYLOAD'] : head, rows) + more;
  });
}
