import type { Command } from 'commander';
import type { ActionName, ActionResult, ActionTarget, Admin, MessageFilter } from '../index';
import type { CommandContext } from './command-context';
import { EXIT, reasonOf, UsageError } from './errors';
import { addFilterFlags, toFilter, type FilterFlags } from './filter-flags';
import { counted, figure } from './text';

interface ActionFlags extends FilterFlags {
  all?: true;
  yes?: true;
  dryRun?: true;
}

interface Action {
  readonly command: string;
  readonly method: ActionName;
  readonly description: string;
  readonly verb: string;
  readonly done: string;
  /** Which messages the action applies to. It is shown when a message that was given by its id is skipped. */
  readonly rule: string;
  /** Conditions that are added to a filter, unless its flags give them another value. */
  readonly defaults?: (filter: MessageFilter) => MessageFilter;
}

const ACTIONS: readonly Action[] = [
  {
    command: 'retry',
    method: 'retry',
    description: 'run failed messages again, with a new budget of attempts',
    verb: 'retry',
    done: 'Retried',
    rule: 'only a Failed or Cancelled message can be retried',
  },
  {
    command: 'cancel',
    method: 'cancel',
    description: 'cancel waiting messages, and ask running ones to stop',
    verb: 'cancel',
    done: 'Cancelled',
    rule: 'only an unfinished message, or one that blocks its key, can be cancelled',
  },
  {
    command: 'run-now',
    method: 'runNow',
    description: 'make delayed messages due now',
    verb: 'bring forward',
    done: 'Brought forward',
    rule: 'only a delayed message can be brought forward',
  },
  {
    command: 'purge',
    method: 'delete',
    description: 'delete finished messages for good',
    verb: 'delete',
    done: 'Deleted',
    rule: 'a message that is running or locked cannot be deleted',
    // Clearing history must neither drop work nor release an ordering key by accident.
    defaults: ({ delayed }) => ({ state: delayed ? 'New' : ['Succeeded', 'Failed', 'Cancelled'], blocking: false }),
  },
];

/** Adds the commands `retry`, `cancel`, `run-now` and `purge`. */
export function addActionCommands(program: Command, context: CommandContext): void {
  for (const action of ACTIONS) {
    const command = program.command(action.command).description(action.description);
    addFilterFlags(command.argument('[ids...]', 'message ids; or give a filter'))
      .option('--all', 'mean every message that the command applies to')
      .option('-y, --yes', 'do not ask')
      .option('--dry-run', 'only say how many messages it would apply to')
      .action((ids: string[], flags: ActionFlags) => run(context, action, ids, flags));
  }
}

async function run(context: CommandContext, action: Action, ids: string[], flags: ActionFlags): Promise<void> {
  const { method, verb } = action;
  const target = toTarget(action, ids, flags);
  const admin = await context.admin();
  if (flags.dryRun) {
    const result = await admin[method](target, { dryRun: true });
    return context.report(result, () => `This would ${verb} ${counted(result.matched)}.`);
  }
  const needsConfirmation = !flags.yes && (ids.length !== 1 || method === 'delete');
  if (!needsConfirmation) return reportResult(context, admin, action, ids, await apply(context, admin, action, target));

  const plan = Array.isArray(target)
    ? { count: (await admin[method](target, { dryRun: true })).matched, held: 0, target }
    : await admin.plan(method, target);
  if (plan.count > 0 && !(await context.terminal.confirm(`This will ${verb} ${counted(plan.count)}.`))) {
    throw new Error('Nothing was changed.');
  }
  const nothing = { matched: ids.length, changed: 0, requested: 0, skipped: ids.length };
  const result: ActionResult = plan.count > 0 ? await apply(context, admin, action, plan.target) : nothing;
  // A plan that lists ids has left out the messages that workers hold, so the result has not counted them as skipped.
  const held = result.held === undefined ? plan.held : 0;
  const withHeld = held > 0 && { matched: result.matched + held, skipped: result.skipped + held, held };
  await reportResult(context, admin, action, ids, { ...result, ...withHeld });
}

async function apply(
  context: CommandContext,
  admin: Admin,
  action: Action,
  target: ActionTarget,
): Promise<ActionResult> {
  let done = 0;
  try {
    return await admin[action.method](target, {
      onProgress({ matched, changed, requested, total }) {
        done = changed + requested;
        if (matched < total) context.terminal.progress(`${figure(matched)} of ${figure(total)}`);
      },
    });
  } catch (cause) {
    if (done === 0) throw cause;
    const text = `${action.done} ${counted(done)}, and then failed: ${reasonOf(cause)}. Run it again to go on.`;
    throw new Error(text, { cause });
  }
}

function toTarget(
  { command, defaults }: Action,
  ids: string[],
  flags: ActionFlags,
): string[] | (MessageFilter & { all: true }) {
  const filter = toFilter(flags);
  const hasFilter = flags.all === true || Object.keys(filter).length > 0;
  if (ids.length > 0 && hasFilter) throw new UsageError('Give either ids or a filter, not both.');
  if (ids.length > 0) return ids;
  if (!hasFilter) throw new UsageError(`Say what to ${command}: ids, a filter such as --type <name>, or --all.`);
  return { ...defaults?.(filter), ...filter, all: true };
}

async function reportResult(
  context: CommandContext,
  admin: Admin,
  action: Action,
  ids: string[],
  result: ActionResult,
): Promise<void> {
  const { matched, changed, requested, skipped, held, reasons = [] } = result;
  const lines = [
    matched === 0 && 'No messages match.',
    changed > 0 && `${action.done} ${counted(changed)}.`,
    requested > 0 && `Asked ${counted(requested, 'running message')} to stop.`,
    skipped > 0 && `Skipped ${figure(skipped)}.`,
    held && `Workers hold ${figure(held)} of those, running or prefetched; cancel --state inprogress reaches them.`,
    ...reasons.map(({ count, ids, text }) => `\n${counted(count)}${count > 1 ? ', such as' : ':'} ${ids[0]}. ${text}`),
  ];
  const hasSkippedIds = ids.length > 0 && skipped > 0;
  // If the only id was skipped, the error below says all that there is to say.
  if (!hasSkippedIds || ids.length > 1 || context.isJson) {
    context.report(result, () => lines.filter(Boolean).join(' ').replaceAll(' \n', '\n'));
  }
  if (!hasSkippedIds) return;
  context.exitCode = EXIT.failed;
  context.terminal.error(await whySkipped(admin, action, ids, result));
}

async function whySkipped(admin: Admin, action: Action, ids: string[], result: ActionResult): Promise<string> {
  const { skipped, reasons = [] } = result;
  const allHaveReasons = reasons.reduce((sum, { count }) => sum + count, 0) === skipped;
  if (ids.length > 1) {
    return allHaveReasons ? 'Some ids were skipped.' : `Some ids are unknown, or in the wrong state: ${action.rule}.`;
  }
  if (allHaveReasons) return `${ids[0]} was skipped. ${reasons[0]!.text}`;
  const message = await admin.get(ids[0]!);
  return message ? `${message.id} is ${message.state}: ${action.rule}.` : `There is no message with the id ${ids[0]}.`;
}
