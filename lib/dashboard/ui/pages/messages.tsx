import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { ActionName } from '../../../index';
import type { Queries } from '../../protocol';
import { focusOn } from '../focus-and-scroll';
import { brief } from '../format';
import { Await } from '../parts/await';
import { actOnAll, BulkButton } from '../parts/bulk-actions';
import { Filters, useDraft } from '../parts/filters';
import { Empty, Page } from '../parts/frame';
import { canRunNow, MessageTable, STATES } from '../parts/messages';
import { CursorPager, Segments } from '../parts/navigation';
import type { Work } from '../parts/notice';
import { useQuery } from '../query';
import { go, toQuery, type Params } from '../route';

/**
 * The bulk actions for each state. They are offered only once a state is chosen, so that "all" is what the list shows.
 */
const BULK_ACTIONS = new Map<string | undefined, ActionName[]>([
  ['New', ['runNow', 'cancel', 'delete']],
  ['InProgress', ['cancel']],
  ['Succeeded', ['delete']],
  ['Failed', ['retry', 'cancel', 'delete']],
  ['Cancelled', ['retry', 'delete']],
]);
const CHOICES = Object.entries(STATES).map(([state, { label }]) => [state, label] as const);

function actionsFor({ cursor, ...filter }: Params, { messages, nextCursor }: Queries['messages']): ActionName[] {
  const mayBeDelayed = filter.delayed !== 'false' && (cursor || nextCursor || messages.some(canRunNow));
  return (messages.length > 0 ? (BULK_ACTIONS.get(filter.state) ?? []) : []).filter((action) => {
    if (action === 'cancel' && filter.state === 'Failed') return filter.blocking === 'true';
    return action !== 'runNow' || mayBeDelayed;
  });
}

export function MessagesPage({ params }: { params: Params }): VNode {
  const { cursor, ...filter } = params;
  const draft = useDraft(filter);
  const query = useQuery('messages', params);
  const results = useRef<HTMLElement>(null);
  const example = query.data?.messages[0]?.error?.message;
  const errorText = example && `Like “${brief(example, 80)}”`;
  const act = (action: ActionName): ReturnType<Work> => {
    // The action uses the filter as it is typed, so apply that first. The list behind the dialog then matches it.
    if (toQuery(draft.typed) !== toQuery(filter)) go('messages', draft.typed);
    return actOnAll(action, draft.typed, errorText);
  };
  const options = [[undefined, 'All'] as const, ...CHOICES];
  const tools = (
    <>
      {query.data &&
        actionsFor(params, query.data).map((action) => (
          <BulkButton key={action} action={action} run={() => act(action)} />
        ))}
      <Segments label="State" name="state" params={draft.typed} current={filter.state} options={options} />
    </>
  );
  return (
    <>
      <button class="skip" onClick={() => focusOn(results.current)}>
        Skip to results
      </button>
      <Page title="Messages" note="Newest first" tools={tools}>
        <Filters draft={draft} errorText={errorText} />
        <Await query={query}>
          {({ messages, nextCursor }) => (
            <section ref={results} class="card" aria-label="Results">
              {messages.length > 0 ? <MessageTable messages={messages} /> : <NoMessages params={params} />}
              <CursorPager cursor={cursor} nextCursor={nextCursor} />
            </section>
          )}
        </Await>
      </Page>
    </>
  );
}

function NoMessages({ params }: { params: Params }): VNode {
  if (params.cursor) {
    return (
      <Empty icon="search" title="This page is past the end">
        The messages that were here have changed or gone.
      </Empty>
    );
  }
  return toQuery(params) ? (
    <Empty icon="search" title="No messages match">
      Each condition must match exactly. Finished messages are kept only for the retention period.
    </Empty>
  ) : (
    <Empty icon="messages" title="No messages yet">
      A message appears here when the transaction that enqueued it commits.
    </Empty>
  );
}
