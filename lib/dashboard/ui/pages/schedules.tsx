import type { VNode } from 'preact';
import type { Queries } from '../../protocol';
import { post, useQuery } from '../client';
import { absolute, relative, shortId } from '../format';
import { Action } from '../parts/action';
import { Await, Empty, Page } from '../parts/frame';
import { Pager } from '../parts/navigation';
import { Table, type Column } from '../parts/table';
import { Badge, Time } from '../parts/values';
import { link, type Params } from '../route';

type Schedule = Queries['schedules']['schedules'][number];

const REFRESH_MS = 5000;

function Buttons({ id, enabled }: Schedule): VNode {
  const verb = enabled ? 'Disable' : 'Enable';
  const run = async (): Promise<string> => `Queued the job ${shortId(await post('runSchedule', { id }))} for ${id}.`;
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

const COLUMNS: Column<Schedule>[] = [
  {
    title: 'Schedule',
    kind: 'wide',
    cell: ({ id, jobType, tenantId, params }) => (
      <>
        <strong title={id}>{id}</strong>
        <span class="note" title={JSON.stringify(params)}>
          <a href={link('messages', { type: jobType, tenantId })}>{jobType}</a>
          {tenantId && ` · ${tenantId}`}
          {params !== undefined && ` · ${JSON.stringify(params)}`}
        </span>
      </>
    ),
  },
  {
    title: 'State',
    cell: ({ enabled }) => <Badge tone={enabled ? 'good' : 'plain'}>{enabled ? 'Enabled' : 'Disabled'}</Badge>,
  },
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
    cell: ({ enabled, nextRunAt, laterRuns }) =>
      enabled ? (
        <>
          {absolute(nextRunAt)}
          <span class="note">{[nextRunAt, ...laterRuns].map(relative).join(' · ')}</span>
        </>
      ) : undefined,
  },
  {
    title: 'Last run',
    cell: ({ lastRunAt, lastJobId: id }) =>
      lastRunAt &&
      (id ? (
        <a href={link('message', { id })}>
          <Time at={lastRunAt} />
        </a>
      ) : (
        <Time at={lastRunAt} />
      )),
  },
  { title: 'Actions', kind: 'actions', cell: (schedule) => <Buttons {...schedule} /> },
];

export function SchedulesPage({ params: { cursor } }: { params: Params }): VNode {
  return (
    <Page title="Schedules" note="Recurring jobs, with times in your own zone">
      <Await query={useQuery('schedules', { cursor }, REFRESH_MS)}>
        {({ schedules, nextCursor }) => (
          <div class="card">
            {schedules.length > 0 ? (
              <Table columns={COLUMNS} rows={schedules} keyOf={({ id }) => id} />
            ) : (
              <Empty icon="schedules" title="No schedules">
                Declare one with <code>@RecurringJob</code>, or create one with <code>upsertRecurring</code>.
              </Empty>
            )}
            <Pager nextCursor={nextCursor} />
          </div>
        )}
      </Await>
    </Page>
  );
}
