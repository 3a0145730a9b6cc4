import type { VNode } from 'preact';
import type { MessageSummary } from '../../../index';
import type { ShownMessage, Wire } from '../../protocol';
import { waitInWords } from '../../words';
import { absolute, brief, plural, shortId } from '../format';
import { link } from '../route';
import { Table, type Column } from './table';
import { Badge, Name, Time, type Tone } from './values';

export type Summary = Wire<Omit<MessageSummary, 'metadata'>>;
export type Details = Wire<ShownMessage>;

export const STATES = {
  New: { label: 'New', tone: 'info' },
  InProgress: { label: 'In progress', tone: 'busy' },
  Succeeded: { label: 'Succeeded', tone: 'good' },
  Failed: { label: 'Failed', tone: 'bad' },
  Cancelled: { label: 'Cancelled', tone: 'plain' },
} satisfies Record<Summary['state'], { label: string; tone: Tone }>;

export const isWaiting = ({ delayed, waitingFor }: Summary): boolean => delayed && waitingFor !== undefined;

/** A waiting workflow is delayed too, but running it now would only replay it, and it would go back to waiting. */
export const canRunNow = (message: Summary): boolean => message.delayed && !isWaiting(message);

export function StateBadge({ message }: { message: Summary }): VNode {
  if (message.cancelRequested) return <Badge tone="warn">Asked to stop</Badge>;
  const { label, tone } = STATES[message.state];
  return <Badge tone={tone}>{isWaiting(message) ? 'Waiting' : label}</Badge>;
}

/** What a workflow waits for. */
export function waitsOf({ waitingFor: [first, ...others] = [] }: Summary): string {
  return `${waitInWords(first!, absolute)}${others.length > 0 ? `, and ${plural(others.length, 'more step')}` : ''}`;
}

export function MessageLink({ id }: { id: string }): VNode {
  return (
    <a href={link('message', { id })} title={id}>
      <code>{shortId(id)}</code>
    </a>
  );
}

function waitNote(message: Summary): VNode | string | undefined {
  if (isWaiting(message)) return `For ${waitsOf(message)}`;
  if (message.delayed) {
    return (
      <>
        Due <Time at={message.availableAt} />
      </>
    );
  }
  if (message.parked) return 'Waits for its turn';
  return message.blocking ? 'Blocks its key' : undefined;
}

/** What a message waits for, which worker holds it, and its last error. */
function remarkOn(message: Summary): VNode | undefined {
  const { error, owner } = message;
  const wait = waitNote(message);
  const holder = message.state === 'InProgress' && `On ${owner}`;
  if (!wait && !holder && !error) return undefined;
  return (
    <span class="muted" title={error?.message}>
      {wait || holder}
      {(wait || holder) && error && ' · '}
      {error && `${error.name}: ${brief(error.message, 100)}`}
    </span>
  );
}

const COLUMNS: Column<Summary>[] = [
  { title: 'Id', cell: ({ id }) => <MessageLink id={id} /> },
  { title: 'State', cell: (message) => <StateBadge message={message} /> },
  { title: 'Type', kind: 'name', cell: ({ type }) => <Name of={type} /> },
  { title: 'Stream', kind: 'name', cell: ({ stream }) => <span class="muted">{stream}</span> },
  { title: 'Entity', kind: 'name', cell: ({ entityId }) => entityId },
  { title: 'Detail', kind: 'wide', cell: remarkOn },
  { title: 'Attempts', kind: 'number', cell: ({ attempts }) => attempts },
  { title: 'Created', kind: 'number', cell: ({ createdAt }) => <Time at={createdAt} /> },
];

export function MessageTable({ messages, currentId }: { messages: readonly Summary[]; currentId?: string }): VNode {
  const classOf = ({ id }: Summary): string | undefined => (id === currentId ? 'current' : undefined);
  return <Table columns={COLUMNS} rows={messages} keyOf={({ id }) => id} classOf={classOf} />;
}
