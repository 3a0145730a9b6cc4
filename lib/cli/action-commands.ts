import type { Command } from 'commander';
import type { ActionName, ActionResult, ActionTarget, Admin, MessageFilter } from '../index';
import { EXIT, reasonOf, UsageError } from './errors';
import { addFilterFlags, toFilter, type FilterFlags } from './flags';
import type { Session } from './session';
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
export function addActionCommands(program: Command, session: Session): void {
  for (const action of ACTIONS) {
    const command = program.command(action.command).description(action.description);
    addFilterFlags(command.argument('[ids...]', 'message ids; or give a filter'))
      .option('--all', 'mean every message that the command applies to')
      .option('-y, --yes', 'do not ask')
      .option('--dry-run', 'only say how many messages it would apply to')
      .action((ids: string[], flags: ActionFlags) => run(session, action, ids, flags));
  }
}

async function run(session: Session, action: Action, ids: string[], flags: ActionFlags): Promise<void> {
  const { method, verb } = action;
  const target = toTarget(action, ids, flags);
  const admin = await session.admin();
  if (flags.dryRun) {
    const result = await admin[method](target, { dryRun: true });
    return session.report(result, () => `This would ${verb} ${counted(result.matched)}.`);
  }
  const asks = !flags.yes && (ids.length !== 1 || method === 'delete');
  if (!asks) return conclude(session, admin, action, ids, await apply(session, admin, action, target));

  const plan = Array.isArray(target)
    ? { count: (await admin[method](target, { dryRun: true })).matched, held: 0, target }
    : await admin.plan(method, target);
  if (plan.count > 0 && !(await session.terminal.confirm(`This will ${verb} ${counted(plan.count)}.`))) {
    throw new Error('Nothing was changed.');
  }
  const nothing = { matched: ids.length, changed: 0, requested: 0, skipped: ids.length };
  const result: ActionResult = plan.count > 0 ? await apply(session, admin, action, plan.target) : nothing;
  // A plan that lists ids has left out the messages that workers hold, so the result has not counted them as skipped.
  const held = result.held === undefined ? plan.held : 0;
  const withHeld = held > 0 && { matched: result.matched + held, skipped: result.skipped + held, held };
  await conclude(session, admin, action, ids, { ...result, ...withHeld });
}

async function apply(session: Session, admin: Admin, action: Action, target: ActionTarget): Promise<ActionResult> {
  let done = 0;
  try {
    return await admin[action.method](target, {
      onProgress({ matched, changed, requested, total }) {
        done = changed + requested;
        if (matched < total) session.terminal.progress(`${figure(matched)} of ${figure(total)}`);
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

async function conclude(
  session: Session,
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
  const explains = ids.length > 0 && skipped > 0;
  if (!explains || ids.length > 1 || session.isJson)
    session.report(result, () => lines.filter(Boolean).join(' ').replaceAll(' \n', '\n'));
  if (!explains) return;
  session.exitCode = EXIT.failed;
  if (reasons.reduce((sum, { count }) => sum + count, 0) === skipped)
    return session.terminal.error(
      ids.length > 1 ? 'Some ids were skipped.' : `${ids[0]} was skipped. ${reasons[0]!.text}`,
    );
  if (ids.length > 1) return session.terminal.error(`Some ids are unknown, or in the wrong state: ${action.rule}.`);
  const message = await admin.get(ids[0]!);
  session.terminal.error(
    message ? `${message.id} is ${message.state}: ${action.rule}.` : `There is no message with the id ${ids[0]}.`,
  );
}
