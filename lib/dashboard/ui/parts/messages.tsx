import type { VNode } from 'preact';
import type { MessageSummary } from '../../../index';
import type { MessageAction, Wire } from '../../protocol';
import { post } from '../client';
import { number, plural, shortId } from '../format';
import { link, type Params } from '../route';
import { Action, ask } from './action';
import { Table, type Column } from './table';
import { Badge, Time, type Tone } from './values';

export type Summary = Wire<Omit<MessageSummary, 'metadata'>>;

export const STATES = {
  New: { label: 'New', tone: 'info' },
  InProgress: { label: 'In progress', tone: 'busy' },
  Succeeded: { label: 'Succeeded', tone: 'good' },
  Failed: { label: 'Failed', tone: 'bad' },
  Cancelled: { label: 'Cancelled', tone: 'plain' },
} satisfies Record<Summary['state'], { label: string; tone: Tone }>;

const WORDS: Record<MessageAction, { verb: string; done: string; effect: string }> = {
  retry: { verb: 'Retry', done: 'Retried', effect: 'Handlers run again, with a new budget of attempts.' },
  runNow: { verb: 'Run now', done: 'Brought forward', effect: 'What is delayed becomes due at once.' },
  cancel: { verb: 'Cancel', done: 'Cancelled', effect: 'What waits will not run, and what runs is asked to stop.' },
  delete: { verb: 'Delete', done: 'Deleted', effect: 'Payloads and errors are removed. This cannot be undone.' },
};

export const isDelayed = ({ state, availableAt }: Summary): boolean =>
  state === 'New' && Date.parse(availableAt) > Date.now();

export function StateBadge({ message }: { message: Summary }): VNode {
  const { label, tone } = STATES[message.state];
  return <Badge tone={tone}>{label}</Badge>;
}

/** One id, or a filter. For a filter the operator is first told how many messages match. */
async function act(action: MessageAction, target: Params): Promise<string | undefined> {
  const { verb, done, effect } = WORDS[action];
  const isDangerous = action === 'cancel' || action === 'delete';
  if (!target.id || isDangerous) {
    const count = target.id ? 1 : (await post(action, { ...target, dryRun: 'true' })).matched;
    if (count === 0) return 'This applies to none of the messages.';
    const what = target.id ? 'this message' : plural(count, 'message');
    const title = action === 'runNow' ? `Run ${what} now?` : `${verb} ${what}?`;
    if (!(await ask({ title, text: effect, verb: `Yes, ${verb.toLowerCase()}`, isDangerous }))) return undefined;
  }
  const { changed, requested, skipped } = await post(action, target);
  if (changed + requested === 0) throw new Error('Nothing was changed: the state is no longer the one you saw.');
  return [
    changed > 0 && `${done} ${plural(changed, 'message')}.`,
    requested > 0 && `Asked ${plural(requested, 'running message')} to stop.`,
    skipped > 0 && `Skipped ${number(skipped)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

interface MessageButtonProps {
  action: MessageAction;
  target: Params;
  look?: 'primary';
}

export function MessageButton({ action, target, look }: MessageButtonProps): VNode {
  const { verb } = WORDS[action];
  return (
    <Action run={() => act(action, target)} look={action === 'delete' ? 'danger' : look}>
      {target.id ? verb : action === 'runNow' ? 'Run all now' : `${verb} all`}
    </Action>
  );
}

function MessageLink({ id }: { id: string }): VNode {
  return (
    <a href={link('message', { id })} title={id}>
      <code>{shortId(id)}</code>
    </a>
  );
}

/** Why the message is where it is. */
function Remark({ message }: { message: Summary }): VNode {
  const { error, owner, parked } = message;
  const wait = isDelayed(message) ? (
    <>
      Due <Time at={message.availableAt} />
    </>
  ) : (
    parked && 'Waits for its turn'
  );
  const holder = message.state === 'InProgress' && `On ${owner}`;
  return (
    <span class="muted" title={error?.message}>
      {wait || holder}
      {(wait || holder) && error && ' · '}
      {error && `${error.name}: ${error.message}`}
    </span>
  );
}

const COLUMNS: Column<Summary>[] = [
  { title: 'Id', cell: ({ id }) => <MessageLink id={id} /> },
  { title: 'State', cell: (message) => <StateBadge message={message} /> },
  { title: 'Type', cell: ({ type }) => type },
  { title: 'Stream', cell: ({ stream }) => <span class="muted">{stream}</span> },
  { title: 'Entity', cell: ({ entityId }) => entityId },
  { title: 'Detail', kind: 'wide', cell: (message) => <Remark message={message} /> },
  { title: 'Attempts', kind: 'number', cell: ({ attempts }) => attempts },
  { title: 'Created', kind: 'number', cell: ({ createdAt }) => <Time at={createdAt} /> },
];

export function MessageTable({ messages, currentId }: { messages: readonly Summary[]; currentId?: string }): VNode {
  const classOf = ({ id }: Summary): string | undefined => (id === currentId ? 'current' : undefined);
  return <Table columns={COLUMNS} rows={messages} keyOf={({ id }) => id} classOf={classOf} />;
}
