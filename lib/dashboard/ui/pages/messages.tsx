import type { VNode } from 'preact';
import type { MessageAction } from '../../protocol';
import { useQuery } from '../client';
import { Filters } from '../parts/filters';
import { Await, Empty, Page } from '../parts/frame';
import { MessageButton, MessageTable, STATES } from '../parts/messages';
import { Pager, Segments } from '../parts/navigation';
import { toQuery, type Params } from '../route';

/** Offered only once a state is chosen, so that "all" is always what the list shows. */
const BULK_ACTIONS = new Map<string | undefined, MessageAction[]>([
  ['New', ['runNow', 'cancel', 'delete']],
  ['InProgress', ['cancel']],
  ['Succeeded', ['delete']],
  ['Failed', ['retry', 'delete']],
  ['Cancelled', ['retry', 'delete']],
]);
const CHOICES = Object.entries(STATES).map(([state, { label }]) => [state, label] as const);

export function MessagesPage({ params }: { params: Params }): VNode {
  const { cursor, ...filter } = params;
  const query = useQuery('messages', params);
  const actions = query.data?.messages.length ? BULK_ACTIONS.get(filter.state) : undefined;
  const tools = (
    <>
      {actions?.map((action) => (
        <MessageButton key={action} action={action} target={filter} />
      ))}
      <Segments label="State" name="state" current={filter.state} options={[[undefined, 'All'], ...CHOICES]} />
    </>
  );
  return (
    <Page title="Messages" note="Newest first" tools={tools}>
      <Filters filter={filter} />
      <Await query={query}>
        {({ messages, nextCursor }) => (
          <section class="card" aria-label="Results">
            {messages.length > 0 ? (
              <MessageTable messages={messages} />
            ) : toQuery(params) ? (
              <Empty icon="search" title="No messages match">
                Each condition must match exactly. Finished messages are kept only for the retention period.
              </Empty>
            ) : (
              <Empty icon="messages" title="No messages yet">
                A message appears here when the transaction that enqueued it commits.
              </Empty>
            )}
            <Pager nextCursor={nextCursor} />
          </section>
        )}
      </Await>
    </Page>
  );
}
