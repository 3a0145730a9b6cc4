import type { VNode } from 'preact';
import type { Counts, StreamOverview } from '../../../index';
import { post } from '../client';
import { duration, number, plural } from '../format';
import { link, type Params } from '../route';
import { Action } from './action';
import { ask } from './dialog';
import { Table, type Column } from './table';
import { Badge, Name } from './values';

/** A stream, or one type in it. */
interface Row {
  readonly of: StreamOverview;
  readonly type?: string;
  readonly throttle?: string;
  readonly counts: Counts;
}

/** The filter that lists just the messages of each count. */
export const FILTERS = {
  due: { state: 'New', delayed: 'false', parked: 'false' },
  delayed: { state: 'New', delayed: 'true' },
  parked: { state: 'New', delayed: 'false', parked: 'true' },
  inProgress: { state: 'InProgress' },
  succeeded: { state: 'Succeeded' },
  failed: { state: 'Failed' },
  cancelled: { state: 'Cancelled' },
} satisfies Partial<Record<keyof Counts, Params>>;

function Status({ paused, consumers, due }: StreamOverview): VNode {
  if (paused) return <Badge tone="warn">Paused</Badge>;
  if (consumers === 0) return <Badge tone={due > 0 ? 'bad' : 'plain'}>No consumer</Badge>;
  return <Badge tone="good">{plural(consumers, 'consumer')}</Badge>;
}

function Switch({ stream, paused }: StreamOverview): VNode {
  const verb = paused ? 'Resume' : 'Pause';
  const run = async (): Promise<string | undefined> => {
    const text = 'No worker takes more from this stream until it is resumed. What they hold still runs.';
    if (!paused && !(await ask({ title: `Pause ${stream}?`, text, verb: 'Yes, pause' }))) return undefined;
    await post(paused ? 'resume' : 'pause', { stream });
    return `${verb}d ${stream}.`;
  };
  return (
    <Action run={run} label={`${verb} ${stream}`}>
      {verb}
    </Action>
  );
}

function countColumn(title: string, field: keyof typeof FILTERS): Column<Row> {
  const cell = ({ of: { stream }, type, counts }: Row): VNode | undefined =>
    counts[field] === 0 ? undefined : (
      <a href={link('messages', { ...FILTERS[field], stream, type })}>
        <span class={field === 'failed' ? 'toned bad' : undefined}>{number(counts[field])}</span>
      </a>
    );
  return { title, kind: 'number', cell };
}

/** No filter can select the throttled messages, so this count links to their throttle. */
const THROTTLED: Column<Row> = {
  title: 'Throttled',
  kind: 'number',
  cell: ({ counts: { throttled, throttledFor }, throttle }) =>
    throttled === 0 ? undefined : (
      <a href={link('throttles', { name: throttle })} title={`Of those due. The oldest for ${duration(throttledFor)}`}>
        {number(throttled)}
      </a>
    ),
};

export function StreamTable({ streams }: { streams: readonly StreamOverview[] }): VNode {
  const rows = streams.flatMap((of): Row[] => [
    { of, counts: of },
    ...of.types.map((counts) => ({ of, type: counts.type, throttle: counts.throttle, counts })),
  ]);
  const columns: Column<Row>[] = [
    {
      title: 'Stream and type',
      kind: 'wide',
      cell: ({ of, type, counts }) => (
        <div class="inline">
          <a href={link('messages', { stream: of.stream, type })}>
            <Name of={type ?? of.stream} />
          </a>
          {!type && <Status {...of} />}
          {type && counts.unhandled > 0 && of.consumers > 0 && <Badge tone="bad">No handler</Badge>}
          {type && counts.blocked > 0 && <Badge tone="bad">Blocked</Badge>}
        </div>
      ),
    },
    countColumn('Due', 'due'),
    ...(streams.some(({ throttled }) => throttled > 0) ? [THROTTLED] : []),
    countColumn('Delayed', 'delayed'),
    ...(streams.some(({ parked }) => parked > 0) ? [countColumn('In line', 'parked')] : []),
    countColumn('In progress', 'inProgress'),
    countColumn('Succeeded', 'succeeded'),
    countColumn('Failed', 'failed'),
    countColumn('Cancelled', 'cancelled'),
    {
      title: 'Lag',
      kind: 'number',
      cell: ({ counts }) => (counts.due > counts.throttled ? duration(counts.lag) : undefined),
    },
    {
      title: 'Per minute',
      kind: 'number',
      cell: ({ counts }) => (counts.throughput > 0 ? number(counts.throughput * 60) : undefined),
    },
    { title: 'Actions', kind: 'actions', cell: ({ of, type }) => (type ? undefined : <Switch {...of} />) },
  ];
  return (
    <Table
      columns={columns}
      rows={rows}
      keyOf={({ of, type }) => `${of.stream}\n${type}`}
      classOf={({ type }) => (type ? 'member' : 'group')}
    />
  );
}
