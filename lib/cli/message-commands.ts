import type { Command } from 'commander';
import { z } from 'zod';
import type { MessageDetails } from '../index';
import { describe, stateOf } from './describe';
import { UsageError } from './errors';
import { addFilterFlags, toFilter, wholeNumber, type FilterFlags } from './flags';
import type { Session } from './session';
import { briefly, counted, figure, table, time } from './text';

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
export function addMessageCommands(program: Command, session: Session): void {
  addFilterFlags(program.command('list').description('list messages, newest first'))
    .option('-n, --limit <count>', 'how many to show, up to 1000', wholeNumber, 50)
    .option('--cursor <cursor>', 'continue from the page before')
    .option('--oldest-first', 'start from the oldest')
    .option('--payload', 'include payloads')
    .action((flags: ListFlags) => list(session, flags));

  program
    .command('show')
    .description('show one message, with its payload, errors, result, progress and steps')
    .argument('<id>', 'the id of the message')
    .action(async (id: string) => {
      const message = await requireMessage(session, id);
      const deliveries = await (await session.admin()).deliveries(id);
      session.report({ ...message, deliveries }, () => describe(message, deliveries));
    });

  const failures = program.command('failures').description('group failed messages by type and error');
  addFilterFlags(failures, { withState: false })
    .option('-n, --limit <count>', 'how many groups to show', wholeNumber, 50)
    .option('--similar', 'also join errors that differ only by ids and numbers')
    .action((flags: FailureFlags) => listFailures(session, flags));
}

export async function requireMessage(session: Session, id: string): Promise<MessageDetails> {
  if (!z.guid().safeParse(id.trim()).success) {
    throw new UsageError(`'${id}' is not a message id, which is a UUID. To find one, try: list --entity <id>`);
  }
  const message = await (await session.admin()).get(id);
  if (!message) throw new Error(`There is no message with the id ${id}. Retention may have removed it.`);
  return message;
}

async function listFailures(session: Session, flags: FailureFlags): Promise<void> {
  const { limit, similar } = flags;
  const admin = await session.admin();
  const groups = await admin.failures({ ...toFilter(flags), limit, similar });
  const rows = groups.map(({ count, type, lastFailedAt, errorName, errorMessage, errorHash }) => [
    ...[count, type, time(lastFailedAt), briefly({ name: errorName, message: errorMessage })],
    ...(similar ? [errorHash] : []),
  ]);
  const head = ['COUNT', 'TYPE', 'LAST', 'ERROR', ...(similar ? ['HASH'] : [])];
  session.report(groups, () => (rows.length ? table(head, rows) : 'No failures.'));
  if (groups.length < limit || session.isJson) return;
  const total = await admin.count({ ...toFilter(flags), state: 'Failed' });
  const shown = groups.reduce((sum, { count }) => sum + count, 0);
  const hint = similar ? '' : ' To join errors that differ only by ids and numbers, add --similar.';
  if (total > shown) session.terminal.note(`These are ${figure(shown)} of ${counted(total, 'failure')}.${hint}`);
}

async function list(session: Session, flags: ListFlags): Promise<void> {
  const { limit, cursor, payload } = flags;
  const order = flags.oldestFirst ? 'oldest' : 'newest';
  const admin = await session.admin();
  const page = await admin.list({ ...toFilter(flags), limit, cursor, order, includePayload: payload });
  session.report(page, () => {
    if (page.messages.length === 0) return 'No messages match.';
    const head = ['ID', 'STATE', 'TYPE', 'STREAM', 'ENTITY', 'ATTEMPTS', 'CREATED', 'ERROR'];
    const rows = page.messages.map((m) => [
      ...[m.id, stateOf(m), m.type, m.stream, m.entityId, m.attempts, time(m.createdAt), briefly(m.error)],
      ...(payload ? [JSON.stringify(m.payload)] : []),
    ]);
    const more = page.nextCursor ? `\n\nFor the next page, add --cursor ${page.nextCursor}` : '';
    return table(payload ? [...head, 'PAYLOAD'] : head, rows) + more;
  });
}
