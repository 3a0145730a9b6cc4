import type { VNode } from 'preact';
import type { Queries } from '../../protocol';
import { useQuery } from '../client';
import { number } from '../format';
import { Await, Empty, Page } from '../parts/frame';
import { MessageButton } from '../parts/messages';
import { Table, type Column } from '../parts/table';
import { Badge, Time } from '../parts/values';
import { link, type Params } from '../route';

type Group = Queries['failures'][number];

const REFRESH_MS = 5000;

const filterOf = ({ type, errorName, errorHash }: Group): Params => ({ state: 'Failed', type, errorName, errorHash });

const COLUMNS: Column<Group>[] = [
  { title: 'Failed', cell: ({ count }) => <Badge tone="bad">{number(count)}</Badge> },
  { title: 'Type', cell: ({ type }) => <a href={link('messages', { state: 'Failed', type })}>{type}</a> },
  {
    title: 'Error',
    kind: 'wide',
    cell: (group) => (
      <a href={link('messages', filterOf(group))} title={group.errorMessage}>
        <strong>{group.errorName}</strong> <span class="note">{group.errorMessage}</span>
      </a>
    ),
  },
  { title: 'First', kind: 'number', cell: ({ firstFailedAt }) => <Time at={firstFailedAt} /> },
  { title: 'Last', kind: 'number', cell: ({ lastFailedAt }) => <Time at={lastFailedAt} /> },
  { title: 'Actions', kind: 'actions', cell: (group) => <MessageButton action="retry" target={filterOf(group)} /> },
];

export function FailuresPage(): VNode {
  return (
    <Page title="Failures" note="Grouped by type and error: the 100 largest groups">
      <Await query={useQuery('failures', {}, REFRESH_MS)}>
        {(groups) => (
          <div class="card">
            {groups.length > 0 ? (
              <Table columns={COLUMNS} rows={groups} keyOf={({ type, errorHash }) => type + errorHash} />
            ) : (
              <Empty icon="check" title="No failed messages">
                A message appears here when it has no attempts left.
              </Empty>
            )}
          </div>
        )}
      </Await>
    </Page>
  );
}
