import { InvalidArgumentError, Option, type Command } from 'commander';
import {
  warningsOf,
  limitsInWords,
  overrideOf,
  parseConcurrency,
  parseRate,
  rateInWords,
  HELD_BACK_LABELS,
} from '../dashboard/limits';
import type { Admin, Limits, LimitsOverride, ThrottleInfo, ThrottleUse } from '../index';
import type { CommandContext } from './command-context';
import { UsageError } from './errors';
import { figure, indented, printable, table, time, type Cell } from './text';

/** Each limit is wrapped in an object, because `null` lifts a limit, and commander would turn a bare null into ''. */
interface SetFlags {
  concurrency?: { value: LimitsOverride['concurrency'] };
  rate?: { value: LimitsOverride['rate'] };
  perGroupConcurrency?: SetFlags['concurrency'];
  perGroupRate?: SetFlags['rate'];
  group?: string;
  force?: true;
}

/** Adds the command `throttles` and its subcommands. */
export function addThrottleCommands(program: Command, context: CommandContext): void {
  const throttles = program.command('throttles').description('list throttles, and override their limits');
  const NAME = 'the name of the throttle';

  throttles
    .command('list', { isDefault: true })
    .description('show the use of each throttle against its limits, and its busiest groups (the default)')
    .action(async () => {
      const all = await (await context.admin()).throttles.list();
      context.report(all, () => all.map(describe).join('\n\n') || 'No live worker declares a throttle.');
    });

  throttles
    .command('set')
    .description("override limits for all workers, until reset; 'none' lifts a limit, and others stay as they are")
    .argument('<name>', NAME)
    .addOption(limit('--concurrency <count>', 'the most that run at a time', parseConcurrency))
    .addOption(limit('--rate <rate>', 'the most starts in a period, such as 10/s or 600/5m', parseRate))
    .addOption(limit('--per-group-concurrency <count>', 'the same for each group', parseConcurrency).conflicts('group'))
    .addOption(limit('--per-group-rate <rate>', 'the same for each group', parseRate).conflicts('group'))
    .option('--group <group>', 'give these limits to one group only')
    .option('--force', 'set a throttle that no live worker declares')
    .action((name: string, flags: SetFlags) => set(context, name, flags));

  throttles
    .command('reset')
    .description('remove the override of a throttle, or of one group, and end its hold')
    .argument('<name>', NAME)
    .option('--group <group>', 'of one group, and not of the whole throttle')
    .action(async (name: string, { group }: { group?: string }) => {
      const admin = await context.admin();
      const changed = await admin.throttles.reset(name, group === undefined ? {} : { group });
      const throttle = await find(admin, name, { mayBeMissing: changed });
      const done = changed
        ? `Reset ${subjectOf(name, group)}.`
        : `There was no override or hold on ${subjectOf(name, group)}.`;
      const kept = group === undefined && throttle?.groupOverrides.length;
      context.report({ name, group, changed }, () =>
        kept ? `${done} Overrides of groups stay: ${figure(kept)}. Reset each with --group.` : done,
      );
    });
}

function limit(flags: string, description: string, parse: (text: string) => unknown): Option {
  return new Option(flags, description).argParser((text) => {
    try {
      return { value: parse(text) };
    } catch (error) {
      throw new InvalidArgumentError((error as Error).message);
    }
  });
}

async function set(context: CommandContext, name: string, flags: SetFlags): Promise<void> {
  const { group } = flags;
  const whole = given(flags.concurrency, flags.rate);
  const perGroup = given(flags.perGroupConcurrency, flags.perGroupRate);
  const hasPerGroup = Object.keys(perGroup).length > 0;
  if (Object.keys(whole).length === 0 && !hasPerGroup) {
    throw new UsageError('Give a limit, such as --concurrency 5 or --rate 10/s. To remove an override, use reset.');
  }
  const admin = await context.admin();
  const advice = ' To set it anyway, pass --force.';
  const before = overrideOf(await find(admin, name, { mayBeMissing: Boolean(flags.force), advice }), group);
  const limits = { ...before, ...whole, ...(hasPerGroup && { perGroup: { ...before?.perGroup, ...perGroup } }) };
  await admin.throttles.set(name, limits, group === undefined ? {} : { group });
  const override = overrideOf(await find(admin, name), group) ?? {};
  context.report(
    { name, group, override },
    () => `The override of ${subjectOf(name, group)} is now: ${limitsInWords(override)}.`,
  );
}

function given(concurrency: SetFlags['concurrency'], rate: SetFlags['rate']): LimitsOverride {
  return { ...(concurrency && { concurrency: concurrency.value }), ...(rate && { rate: rate.value }) };
}

/**
 * Finds a throttle, and throws for an unknown one unless `mayBeMissing`. A misspelt name would otherwise seem to work,
 * while the real throttle carried on.
 */
async function find(
  admin: Admin,
  name: string,
  { mayBeMissing = false, advice = '' } = {},
): Promise<ThrottleInfo | undefined> {
  const all = await admin.throttles.list();
  const found = all.find((throttle) => throttle.name === name);
  if (found || mayBeMissing) return found;
  const others = all.length > 0 ? `, only ${all.map((throttle) => throttle.name).join(', ')}` : '';
  throw new Error(`No live worker declares a throttle '${name}'${others}.${advice}`);
}

function subjectOf(name: string, group?: string): string {
  return printable(group === undefined ? `'${name}'` : `the group '${group}' of '${name}'`);
}

function describe(throttle: ThrottleInfo): string {
  const { name, limits, types, override, groupOverrides, groups } = throttle;
  const lines = [
    ...(types.length > 0 ? [`Types: ${types.join(', ')}`] : []),
    ...(override ? [`Override: ${limitsInWords(override)}`] : []),
    ...groupOverrides.map((one) => `Override of the group '${one.group}': ${limitsInWords(one.limits)}`),
    ...warningsOf(throttle).map((warning) => `Warning: ${warning}`),
  ];
  const rows = [['(all)', ...cellsOf(throttle)], ...groups.map((one) => [one.group ?? '(no group)', ...cellsOf(one)])];
  const use = table(['GROUP', 'RUNNING', 'STARTED', 'DUE', 'HELD BACK'], rows);
  return `${name}: ${limitsInWords(limits)}\n${indented([...lines.map(printable), use].join('\n'))}`;
}

function cellsOf(use: ThrottleUse & { limits: Limits<number> }): Cell[] {
  const { running, started, due, heldBackBy, heldUntil, limits } = use;
  return [
    limits.concurrency ? `${figure(running)} of ${figure(limits.concurrency)}` : figure(running),
    limits.rate && `${figure(started)} of ${rateInWords(limits.rate)}`,
    due,
    heldBackBy && `${HELD_BACK_LABELS[heldBackBy]}${heldUntil ? ` until ${time(heldUntil)}` : ''}`,
  ];
}
