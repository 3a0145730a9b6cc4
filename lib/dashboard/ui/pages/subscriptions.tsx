import type { VNode } from 'preact';
import type { Queries } from '../../protocol';
import { post } from '../client';
import { duration, number, plural } from '../format';
import { Action } from '../parts/action';
import { Await } from '../parts/await';
import { askFor } from '../parts/dialog';
import { toInstant } from '../parts/filters';
import { Empty, Page } from '../parts/frame';
import type { Work } from '../parts/notice';
import { Table, type Column } from '../parts/table';
import { Badge } from '../parts/values';
import { useQuery } from '../query';
import { link } from '../route';

type Subscription = Queries['subscriptions'][number];

const REFRESH_MS = 3000;

function replay({ type }: Subscription): ReturnType<Work> {
  const question = {
    title: `Replay events to ${type}?`,
    text: 'It gets each kept event that it has not had, oldest first. None is delivered twice.',
    fields: (
      <label>
        Published since (empty for all)
        <input name="since" type="datetime-local" max="9999-12-31T23:59" />
      </label>
    ),
    verb: 'Yes, replay',
  };
  return askFor(question, async ({ since }) => {
    const replayed = await post('replaySubscription', { type, since: toInstant(since) });
    return `Replayed ${plural(replayed, 'event')} to ${type}.`;
  });
}

function remove({ type, live, waiting }: Subscription): ReturnType<Work> {
  const text = [
    'It gets no more events.',
    waiting > 0 && `Its ${plural(waiting, 'waiting message')} will stay.`,
    live && 'A live worker handles it, and would miss events until one starts again.',
  ];
  const question = {
    title: `Remove ${type}?`,
    text: text.filter(Boolean).join(' '),
    fields: (
      <label class="choice">
        <input name="cancel" type="checkbox" value="true" />
        Cancel its messages instead
      </label>
    ),
    verb: 'Yes, remove',
    isDangerous: true,
  };
  return askFor(question, async ({ cancel }) => {
    await post('removeSubscription', { type, cancel });
    return cancel ? `Removed ${type}, and cancelled its messages.` : `Removed ${type}.`;
  });
}

function countOf(count: number, type: string, state: string): VNode | undefined {
  return count > 0 ? <a href={link('messages', { state, type })}>{number(count)}</a> : undefined;
}

const COLUMNS: Column<Subscription>[] = [
  {
    title: 'Subscriber',
    kind: 'name',
    cell: ({ type, name }) => (
      <a href={link('messages', { type })}>
        <strong>{name}</strong>
      </a>
    ),
  },
  { title: 'Event', kind: 'name', cell: ({ event }) => <a href={link('messages', { type: event })}>{event}</a> },
  { title: 'Stream', kind: 'name', cell: ({ stream }) => <span class="muted">{stream}</span> },
  {
    title: 'State',
    kind: 'wide',
    cell: ({ live }) => <Badge tone={live ? 'good' : 'bad'}>{live ? 'Handled' : 'No live worker'}</Badge>,
  },
  { title: 'Waiting', kind: 'number', cell: ({ waiting, type }) => countOf(waiting, type, 'New') },
  { title: 'In progress', kind: 'number', cell: ({ inProgress, type }) => countOf(inProgress, type, 'InProgress') },
  { title: 'Lag', kind: 'number', cell: ({ lag }) => (lag > 0 ? duration(lag) : undefined) },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (subscription) => (
      <>
        <Action run={() => replay(subscription)} label={`Replay ${subscription.type}`}>
          Replay
        </Action>
        <Action run={() => remove(subscription)} label={`Remove ${subscription.type}`} look="danger">
          Remove
        </Action>
      </>
    ),
  },
];

export function SubscriptionsPage(): VNode {
  return (
    <Page title="Subscriptions" note="Each gets every event of its type, also while none of its workers is up">
      <Await query={useQuery('subscriptions', {}, REFRESH_MS)}>
        {(subscriptions) => (
          <section class="card" aria-label="Results">
            {subscriptions.length > 0 ? (
              <Table columns={COLUMNS} rows={subscriptions} keyOf={({ type }) => type} />
            ) : (
              <Empty icon="subscriptions" title="No subscriptions">
                One is stored when the first worker that handles it starts.
              </Empty>
            )}
          </section>
        )}
      </Await>
    </Page>
  );
}
