import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { MAX_GROUPS, type Queries } from '../../protocol';
import { brief, number, plural } from '../format';
import { Await } from '../parts/await';
import { actOnAll, BulkButton } from '../parts/bulk-actions';
import { Empty, Page } from '../parts/frame';
import { Pager, Segments } from '../parts/navigation';
import { Table, type Column } from '../parts/table';
import { Badge, Time } from '../parts/values';
import { SessionContext, useQuery } from '../query';
import { link, type Params } from '../route';

type Group = Queries['failures'][number];

const REFRESH_MS = 5000;

const filterOf = ({ type, errorName, errorHash }: Group): Params => ({ state: 'Failed', type, errorName, errorHash });

const COLUMNS: Column<Group>[] = [
  { title: 'Failed', cell: ({ count }) => <Badge tone="bad">{number(count)}</Badge> },
  { title: 'Type', kind: 'name', cell: ({ type }) => <a href={link('messages', { state: 'Failed', type })}>{type}</a> },
  {
    title: 'Error',
    kind: 'wide',
    cell: (group) => (
      <a href={link('messages', filterOf(group))} title={group.errorMessage}>
        <strong>{group.errorName}</strong> <span class="note">{brief(group.errorMessage, 200)}</span>
      </a>
    ),
  },
  { title: 'First', kind: 'number', cell: ({ firstFailedAt }) => <Time at={firstFailedAt} /> },
  { title: 'Last', kind: 'number', cell: ({ lastFailedAt }) => <Time at={lastFailedAt} /> },
  {
    title: 'Actions',
    kind: 'actions',
    cell: (group) => (
      <BulkButton action="retry" run={() => actOnAll('retry', filterOf(group), brief(group.errorMessage, 200))} />
    ),
  },
];
const GROUPINGS = [
  [undefined, 'Similar errors'],
  ['exact', 'Exact errors'],
] as const;

export function FailuresPage({ params }: { params: Params }): VNode {
  const { searchesErrors } = useContext(SessionContext);
  const by = searchesErrors ? params.by : undefined;
  const query = useQuery('failures', { similar: String(by !== 'exact') }, REFRESH_MS);
  const total = useQuery('count', { state: 'Failed' }, REFRESH_MS).data ?? 0;
  const note =
    by === 'exact' ? 'Grouped by type and error' : 'Grouped by type and error, with … for ids and numbers that differ';
  const tools = searchesErrors && <Segments label="Group by" name="by" params={{}} current={by} options={GROUPINGS} />;
  return (
    <Page title="Failures" note={note} tools={tools}>
      <Await query={query}>
        {(groups) => (
          <section class="card" aria-label="Groups">
            {groups.length > 0 ? (
              <>
                <Table columns={COLUMNS} rows={groups} keyOf={({ type, errorHash }) => type + errorHash} />
                <Pager note={countsInWords(groups, total)} links={{}} />
              </>
            ) : (
              <Empty icon="check" title="No failed messages">
                A message appears here when it has no attempts left.
              </Empty>
            )}
          </section>
        )}
      </Await>
    </Page>
  );
}

function countsInWords(groups: Group[], total: number): string {
  const shown = groups.reduce((sum, { count }) => sum + count, 0);
  if (groups.length < MAX_GROUPS || total <= shown)
    return `${plural(shown, 'failed message')} in ${plural(groups.length, 'group')}`;
  return `The ${MAX_GROUPS} largest groups, with ${number(shown)} of ${plural(total, 'failed message')}`;
}
