import type { Command } from 'commander';
import { z } from 'zod';
import type { AttemptError, MessageDetails, MessageSummary } from '../index';
import { UsageError } from './errors';
import { addFilterFlags, toFilter, wholeNumber, type FilterFlags } from './flags';
import type { Session } from './session';
import { briefly, fields, indented, table, time } from './text';

interface ListFlags extends FilterFlags {
  limit: number;
  cursor?: string;
  oldestFirst?: true;
  payload?: true;
}

/** `list`, `show` and `failures`. */
export function addMessageCommands(program: Command, session: Session): void {
  addFilterFlags(program.command('list').description('list messages, newest first'))
    .option('-n, --limit <count>', 'how many to show, up to 1000', wholeNumber, 50)
    .option('--cursor <cursor>', 'continue from the page before')
    .option('--oldest-first', 'start from the oldest')
    .option('--payload', 'include payloads')
    .action((flags: ListFlags) => list(session, flags));

  program
    .command('show')
    .description('show one message, with its payload and the error of each attempt')
    .argument('<id>', 'the id of the message')
    .action(async (id: string) => {
      if (!z.guid().safeParse(id.trim()).success) {
        throw new UsageError(`'${id}' is not a message id, which is a UUID. To find one, try: list --entity <id>`);
      }
      const message = await (await session.admin()).get(id);
      if (!message) throw new Error(`There is no message with the id ${id}. Retention may have removed it.`);
      session.report(message, () => describe(message));
    });

  const failures = program.command('failures').description('group failed messages by type and error');
  addFilterFlags(failures, { withState: false })
    .option('-n, --limit <count>', 'how many groups to show', wholeNumber, 50)
    .action(async (flags: FilterFlags & { limit: number }) => {
      const groups = await (await session.admin()).failures({ ...toFilter(flags), limit: flags.limit });
      const rows = groups.map(({ count, type, lastFailedAt, errorName, errorMessage }) => [
        ...[count, type, time(lastFailedAt)],
        briefly({ name: errorName, message: errorMessage }),
      ]);
      session.report(groups, () => (rows.length ? table(['COUNT', 'TYPE', 'LAST', 'ERROR'], rows) : 'No failures.'));
    });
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

function stateOf({ state, blocking, parked, availableAt }: MessageSummary): string {
  if (blocking) return `${state} (blocking)`;
  if (state === 'New' && availableAt.getTime() > Date.now()) return `${state} (delayed)`;
  return parked ? `${state} (parked)` : state;
}

function describe(message: MessageDetails): string {
  const { error, payload, metadata } = message;
  const sections = [
    fields({
      Id: message.id,
      State: stateOf(message),
      Type: message.type,
      Stream: message.stream,
      Attempts: message.attempts,
      Priority: message.priority || undefined,
      Entity: message.entityId,
      User: message.userId,
      Tenant: message.tenantId,
      Correlation: message.correlationId,
      Key: message.key,
      'Ordering key': message.orderingKey,
      'Held by': message.owner,
      Created: time(message.createdAt),
      Due: time(message.availableAt),
      Finished: time(message.finishedAt),
    }),
    error && section('Error', `${error.name}: ${error.message}`),
    section(message.payloadUnreadable ? 'Payload (not JSON)' : 'Payload', JSON.stringify(payload, null, 2) ?? 'none'),
    Object.keys(metadata).length > 0 && section('Metadata', JSON.stringify(metadata, null, 2)),
    ...message.errors.map(describeAttempt),
  ];
  return sections.filter(Boolean).join('\n\n');
}

function describeAttempt({ attempt, failedAt, instanceId, name, message, stack = '' }: AttemptError): string {
  const title = `Attempt ${attempt} failed at ${time(failedAt)}${instanceId ? ` on ${instanceId}` : ''}`;
  return section(title, stack.includes(message) && stack ? stack : `${name}: ${message}\n${stack}`.trimEnd());
}

function section(title: string, body: string): string {
  return `${title}\n${indented(body)}`;
}
