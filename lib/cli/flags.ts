import { InvalidArgumentError, type Command } from 'commander';
import ms, { type StringValue } from 'ms';
import { z } from 'zod';
import type { MessageFilter, MessageState } from '../index';

/** The filter flags as commander names them. */
export interface FilterFlags extends Pick<MessageFilter, 'stream' | 'type' | 'orderingKey' | 'owner'> {
  state?: MessageState[];
  entity?: string;
  user?: string;
  tenant?: string;
  correlation?: string;
  errorName?: string;
  errorMessage?: string;
  errorContains?: string;
  errorHash?: string;
  delayed?: true;
  parked?: true;
  blocking?: true;
  workflow?: true;
  parent?: string;
  since?: Date;
  until?: Date;
  finishedSince?: Date;
  olderThan?: Date;
}

export function addFilterFlags(command: Command, { withState = true } = {}): Command {
  command.optionsGroup('Filter (a <time> is an age such as 2h, a date in UTC, or 2027-01-31T09:00:00Z):');
  if (withState) {
    const states = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.split(',')];
    command.option('--state <states>', 'New, InProgress, Succeeded, Failed or Cancelled; commas for several', states);
  }
  return command
    .option('--stream <name>', 'in this stream')
    .option('--type <name>', 'of this message type or job')
    .option('--entity <id>', 'with this entity id')
    .option('--user <id>', 'with this user id')
    .option('--tenant <id>', 'with this tenant id')
    .option('--correlation <id>', 'with this correlation id')
    .option('--ordering-key <key>', 'with this ordering key')
    .option('--owner <instance>', 'held by this instance')
    .option('--error-name <name>', 'failed with an error of exactly this name')
    .option('--error-message <text>', 'failed with exactly this message')
    .option('--error-contains <text>', 'failed with a message that holds this text')
    .option('--error-hash <hash>', 'in this group of the command failures')
    .option('--delayed', 'not due yet')
    .option('--parked', 'waiting for its turn in an ordering key')
    .option('--blocking', 'failed, and holding up an ordering key')
    .option('--workflow', 'workflows that have recorded a step')
    .option('--parent <id>', 'children of this workflow')
    .option('--since <time>', 'created at or after', parseTime)
    .option('--until <time>', 'created before', parseTime)
    .option('--finished-since <time>', 'finished at or after', parseTime)
    .option('--older-than <time>', 'finished before', parseTime)
    .optionsGroup('Options:');
}

/** The filter that the flags describe. It has no field for a flag that was not given. */
export function toFilter(flags: FilterFlags): MessageFilter {
  const { state, stream, type, orderingKey, owner, errorName, errorMessage, delayed, blocking } = flags;
  const filter: MessageFilter = {
    ...{ state, stream, type, orderingKey, owner, errorName, errorMessage, delayed, blocking },
    errorContains: flags.errorContains,
    errorHash: flags.errorHash,
    parked: flags.parked,
    workflow: flags.workflow,
    parentId: flags.parent,
    entityId: flags.entity,
    userId: flags.user,
    tenantId: flags.tenant,
    correlationId: flags.correlation,
    createdAfter: flags.since,
    createdBefore: flags.until,
    finishedAfter: flags.finishedSince,
    finishedBefore: flags.olderThan,
  };
  return Object.fromEntries(Object.entries(filter).filter(([, value]) => value !== undefined));
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const isoTime = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

/**
 * Reads a duration, or gives undefined if the text is none. A unit is required, because a bare 30 would be
 * milliseconds, and `purge --older-than 30` would delete everything.
 */
function millisOf(text: string): number | undefined {
  const count = /^([\d.]+) *M$/.exec(text.trim())?.[1];
  if (count !== undefined) {
    throw new InvalidArgumentError(
      `That would be minutes, not months. Write ${Number(count) * 30}d for months or ${count}m for minutes.`,
    );
  }
  return /^\d.*[a-z]$/i.test(text.trim()) ? ms(text.trim() as StringValue) : undefined;
}

export function parseDuration(text: string): number {
  const millis = millisOf(text);
  if (millis === undefined)
    throw new InvalidArgumentError('That is not a duration. Give a number and a unit, such as 30s.');
  return millis;
}

export function parseTime(text: string): Date {
  if (isoTime.safeParse(text).success) return new Date(text);
  const age = millisOf(text);
  if (age !== undefined) return new Date(Date.now() - age);
  if (/\d *(mo|mth)/i.test(text)) throw new InvalidArgumentError('Months differ in length, so use days, such as 90d.');
  throw new InvalidArgumentError(
    'Give an age such as 180d or 6m (minutes), a date, or a time such as 2027-01-31T09:00:00Z.',
  );
}
