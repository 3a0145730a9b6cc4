import type { Command } from 'commander';
import type { MessageFilter, MessageState } from '../index';
import { parseTime } from './parsers';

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
  const filter: MessageFilter = {
    state: flags.state,
    stream: flags.stream,
    type: flags.type,
    orderingKey: flags.orderingKey,
    owner: flags.owner,
    errorName: flags.errorName,
    errorMessage: flags.errorMessage,
    delayed: flags.delayed,
    blocking: flags.blocking,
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
