import type { VNode } from 'preact';
import { Await } from '../parts/await';
import { Empty, Page } from '../parts/frame';
import { MessageTable, STATES } from '../parts/messages';
import { CursorPager, Segments } from '../parts/navigation';
import { useQuery } from '../query';
import { link, type Params } from '../route';

const REFRESH_MS = 3000;
const OPTIONS = [
  [undefined, 'All'],
  ['New,InProgress', 'Unfinished'],
  ...(['Succeeded', 'Failed', 'Cancelled'] as const).map((state) => [state, STATES[state].label] as const),
] as const;

export function WorkflowsPage({ params: { state, cursor } }: { params: Params }): VNode {
  const filter = { workflow: 'true', state };
  const tools = (
    <>
      <a class="button" href={link('messages', filter)}>
        Filter and act
      </a>
      <Segments label="State" name="state" params={{}} current={state} options={OPTIONS} />
    </>
  );
  return (
    <Page title="Workflows" note="Newest first" tools={tools}>
      <Await query={useQuery('messages', { ...filter, cursor }, REFRESH_MS)}>
        {({ messages, nextCursor }) => (
          <section class="card" aria-label="Results">
            {messages.length > 0 ? (
              <MessageTable messages={messages} />
            ) : (
              <Empty icon="workflows" title={cursor ? 'This page is past the end' : 'No workflows'}>
                A workflow appears here once its first step has ended or waits.
              </Empty>
            )}
            <CursorPager cursor={cursor} nextCursor={nextCursor} />
          </section>
        )}
      </Await>
    </Page>
  );
}
