import type { VNode } from 'preact';
import { PAGE_SIZE, type Queries } from '../../protocol';
import { post } from '../client';
import { brief, number, plural, shortId } from '../format';
import { Action } from '../parts/action';
import { Await } from '../parts/await';
import { Empty, Page } from '../parts/frame';
import { Pager } from '../parts/navigation';
import { NextRuns } from '../parts/next-runs';
import type { Report } from '../parts/notice';
import { Table, type Column } from '../parts/table';
import { Badge, Time } from '../parts/values';
import { useQuery } from '../query';
import { go, link, type Params } from '../route';

type Schedule = Queries['schedules']['schedules'][number];

const REFRESH_MS = 5000;

function Buttons({ id, enabled }: Schedule): VNode {
  const verb = enabled ? 'Disable' : 'Enable';
  const run = async (): Promise<Report> => {
    const jobId = await post('runSchedule', { id });
    return { text: `Queued the job for ${id}:`, link: { text: shortId(jobId), href: link('message', { id: jobId }) } };
  };
  const toggle = async (): Promise<string> => {
    await post(enabled ? 'disableSchedule' : 'enableSchedule', { id });
    return `${verb}d ${id}.`;
  };
  return (
    <>
      <Action run={run} label={`Run now: ${id}`}>
        Run now
      </Action>
      <Action run={toggle} label={`${verb} ${id}`}>
        {verb}
      </Action>
    </>
  );
}

function State({ enabled, problem }: Schedule): VNode {
  if (problem) return <Badge tone="bad">{problem.kind === 'overdue' ? 'Overdue' : 'Unreadable'}</Badge>;
  return <Badge tone={enabled ? 'good' : 'plain'}>{enabled ? 'Enabled' : 'Disabled'}</Badge>;
}

const COLUMNS: Column<Schedule>[] = [
  {
    title: 'Schedule',
    kind: 'wide',
    cell: ({ id, jobType, tenantId, params, problem }) => (
      <>
        <strong>{id}</strong>
        <span class="note">
          {[jobType, tenantId, params !== undefined && brief(JSON.stringify(params), 80)].filter(Boolean).join(' · ')}
        </span>
        {problem && <span class="note toned bad">{problem.reason}</span>}
      </>
    ),
  },
  { title: 'State', cell: (schedule) => <State {...schedule} /> },
  {
    title: 'Cron',
    cell: ({ cron, timeZone }) => (
      <>
        <code>{cron}</code>
        <span class="note">{timeZone}</span>
      </>
    ),
  },
  {
    title: 'Next runs',
    kind: 'name',
    cell: (schedule) =>
      schedule.enabled && schedule.problem?.kind !== 'unreadable' ? <NextRuns {...schedule} /> : undefined,
  },
  {
    title: 'Last run',
    cell: ({ lastRunAt, lastJobId: id, jobType, tenantId }) => (
      <>
        {lastRunAt && id ? (
          <a href={link('message', { id })}>
            <Time at={lastRunAt} />
          </a>
        ) : (
          <span class="muted">Never</span>
        )}
        <a class="note" href={link('messages', { type: jobType, tenantId })}>
          Recent runs
        </a>
      </>
    ),
  },
  { title: 'Actions', kind: 'actions', cell: (schedule) => <Buttons {...schedule} /> },
];

export function SchedulesPage({ params }: { params: Params }): VNode {
  const { text, cursor } = params;
  const offset = Number(params.offset ?? 0);
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    go('schedules', { text: String(new FormData(event.target as HTMLFormElement).get('text')).trim() });
  };
  const search = (
    <form class="tools" role="search" aria-label="Schedules" onSubmit={onSubmit}>
      <input
        key={text}
        type="search"
        name="text"
        defaultValue={text}
        aria-label="Id, job or tenant"
        placeholder="Id, job or tenant"
      />
      <button>Search</button>
    </form>
  );
  const at = (to: number): Params => ({ cursor: undefined, offset: to > 0 ? String(to) : undefined });
  return (
    <Page title="Schedules" note="Recurring jobs" tools={search}>
      <Await query={useQuery('schedules', { text, cursor, offset: params.offset }, REFRESH_MS)}>
        {({ schedules, total, nextCursor }) => (
          <section class="card" aria-label="Results">
            {schedules.length > 0 ? (
              <Table columns={COLUMNS} rows={schedules} keyOf={({ id }) => id} />
            ) : (
              <NoSchedules {...params} />
            )}
            <Pager
              note={
                total && schedules.length
                  ? `${number(offset + 1)} to ${number(offset + schedules.length)} of ${plural(total, 'schedule')}`
                  : undefined
              }
              links={{
                'First page': (offset > 0 || !!cursor) && at(0),
                'Previous page': offset > 0 && schedules.length > 0 && at(offset - PAGE_SIZE),
                'Next page': !!nextCursor && (cursor ? { cursor: nextCursor } : at(offset + PAGE_SIZE)),
              }}
            />
          </section>
        )}
      </Await>
    </Page>
  );
}

function NoSchedules({ text, cursor, offset }: Params): VNode {
  if (cursor || offset) return <Empty icon="search" title="This page is past the end" />;
  if (text) return <Empty icon="search" title="No schedules match" />;
  return (
    <Empty icon="schedules" title="No schedules">
      Declare one with <code>@RecurringJob</code>, or create one with <code>upsertRecurring</code>.
    </Empty>
  );
}
