import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { LABELS } from '../conditions';
import { Await } from '../parts/await';
import { Card, Empty, Page } from '../parts/frame';
import { MessageTable, type Summary } from '../parts/messages';
import { ONCE, useQuery } from '../query';
import { link, type Params } from '../route';

const SHOWN = 10;
const WHOLE_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const SHORT_ID = /^[\da-f]{8}$/i;

/**
 * Shows the messages that have the text as any of their ids. If only one kind of id matches, it redirects to that list,
 * or to the message itself.
 */
export function SearchPage({ params: { id = '' } }: { params: Params }): VNode {
  return <Search key={id} text={id} />;
}

function Search({ text }: { text: string }): VNode {
  const ownId = WHOLE_ID.test(text) ? ['ids'] : SHORT_ID.test(text) ? ['idEndsWith'] : [];
  const fields = text ? ['entityId', 'correlationId', 'tenantId', ...ownId] : [];
  const [found, setFound] = useState<Record<string, readonly Summary[]>>({});
  const isComplete = fields.every((field) => found[field]);
  const [first, ...others] = fields.filter((field) => found[field]?.length);
  useEffect(() => {
    if (!isComplete || !first || others.length > 0) return;
    const [message, another] = found[first]!;
    const isItself = ownId.includes(first) && !another;
    location.replace(isItself ? link('message', { id: message!.id }) : link('messages', { [first]: text }));
  }, [isComplete]);
  return (
    <Page title="Search" note={text}>
      {fields.map((field) => (
        <Matches
          key={field}
          field={field}
          text={text}
          onFound={(messages) => setFound((before) => ({ ...before, [field]: messages }))}
        />
      ))}
      {isComplete && !first && (
        <div class="card">
          <Empty icon="search" title="Nothing found">
            No message has “{text}” as its entity id, its correlation id, its tenant or its own id.
          </Empty>
        </div>
      )}
    </Page>
  );
}

/** Each field has a query of its own, because the search for a short id has no index, and would hold up the others. */
function Matches({ field, text, onFound }: { field: string; text: string; onFound(messages: Summary[]): void }): VNode {
  const query = useQuery('messages', { [field]: text }, ONCE);
  useEffect(() => query.data && onFound(query.data.messages), [query.data]);
  const seeAll = <a href={link('messages', { [field]: text })}>See all</a>;
  return (
    <Await query={query}>
      {({ messages }) =>
        messages.length > 0 && (
          <Card title={LABELS[field]!} note={text} tools={seeAll}>
            <MessageTable messages={messages.slice(0, SHOWN)} />
          </Card>
        )
      }
    </Await>
  );
}
