import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { useQuery } from '../client';
import { Await, Empty, Page } from '../parts/frame';
import { link, type Params } from '../route';

/** Finds out what a text is the id of, and gives way to the page that shows it. */
export function SearchPage({ params: { id } }: { params: Params }): VNode {
  const query = useQuery('find', { id });
  const field = query.data?.field;
  useEffect(() => {
    if (field) location.replace(link(field === 'id' ? 'message' : 'messages', { [field]: id }));
  }, [field, id]);
  return (
    <Page title="Search">
      <Await query={query}>
        {() =>
          !field && (
            <div class="card">
              <Empty icon="search" title="Nothing found">
                No message has “{id}” as its entity id, its correlation id or its own full id.
              </Empty>
            </div>
          )
        }
      </Await>
    </Page>
  );
}
