import type { Command } from 'commander';
import type { Admin, SubscriptionInfo } from '../index';
import type { CommandContext } from './command-context';
import { parseTime } from './parsers';
import { counted, printable, table } from './text';

/** Adds the command `subscriptions` and its subcommands. */
export function addSubscriptionCommands(program: Command, context: CommandContext): void {
  const subscriptions = program.command('subscriptions').description('list, remove and replay subscriptions to events');
  const TYPE = 'the type of the subscription, such as order.placed/mail';

  subscriptions
    .command('list', { isDefault: true })
    .description('list the subscriptions, and whether a live worker handles each (the default)')
    .action(async () => {
      const all = await (await context.admin()).subscriptions.list();
      context.report(all, () => {
        if (all.length === 0) return 'No subscriptions.';
        const rows = all.map(({ type, event, name, stream, live }) => [type, event, name, stream, live ? 'yes' : 'no']);
        return `${table(['TYPE', 'EVENT', 'SUBSCRIBER', 'STREAM', 'LIVE'], rows)}\n\n${unhandledWarnings(all)}`.trimEnd();
      });
    });

  subscriptions
    .command('remove')
    .description('end a subscription, so that it gets no more events')
    .argument('<type>', TYPE)
    .option('--cancel', 'also cancel the messages that it has left, even if it was removed before')
    .option('-y, --yes', 'do not ask, even if a live worker handles it or messages will be cancelled')
    .action(async (type: string, { cancel, yes }: { cancel?: true; yes?: true }) => {
      const admin = await context.admin();
      const left = cancel ? await admin.count({ type, state: ['New', 'InProgress'] }) : 0;
      const isLive =
        left > 0 ? (await findSubscription(admin, type))?.live : (await requireSubscription(admin, type)).live;
      const name = `'${printable(type)}'`;
      const warnings = [
        isLive && `A live worker handles ${name}, and would miss events until one starts again.`,
        left > 0 && `This will cancel ${counted(left)} of ${name}.`,
      ];
      const warning = warnings.filter(Boolean).join(' ');
      if (warning && !yes && !(await context.terminal.confirm(warning))) throw new Error('Nothing was changed.');
      const removed = await admin.subscriptions.remove(type, { cancel });
      context.report(
        { type, removed },
        () => `Removed ${name}. The messages that it has are ${cancel ? 'cancelled' : 'kept'}.`,
      );
    });

  subscriptions
    .command('replay')
    .description('deliver the kept events that a subscription has not had')
    .argument('<type>', TYPE)
    .option('--since <time>', 'published at or after: an age such as 2h, a date in UTC, or an instant', parseTime)
    .option('-y, --yes', 'do not ask, even with no --since')
    .action(async (type: string, { since, yes }: { since?: Date; yes?: true }) => {
      const admin = await context.admin();
      await requireSubscription(admin, type);
      const warning = `This will deliver every kept event that '${printable(type)}' has not had.`;
      if (!since && !yes && !(await context.terminal.confirm(warning))) throw new Error('Nothing was changed.');
      const replayed = await admin.subscriptions.replay(type, { since });
      context.report({ type, replayed }, () => `Replayed ${counted(replayed, 'event')} to '${printable(type)}'.`);
    });
}

/** A line for each subscription that no live worker handles. */
export function unhandledWarnings(subscriptions: readonly SubscriptionInfo[]): string {
  return subscriptions
    .filter(({ live }) => !live)
    .map(
      ({ type }) => `No live worker handles '${printable(type)}'. It collects events until one does, or it is removed.`,
    )
    .join('\n');
}

async function findSubscription(admin: Admin, type: string): Promise<SubscriptionInfo | undefined> {
  return (await admin.subscriptions.list()).find((subscription) => subscription.type === type);
}

async function requireSubscription(admin: Admin, type: string): Promise<SubscriptionInfo> {
  const found = await findSubscription(admin, type);
  if (!found) throw new Error(`There is no subscription '${type}'. To see them, run: subscriptions`);
  return found;
}
