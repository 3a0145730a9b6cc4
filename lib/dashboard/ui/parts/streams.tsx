import type { VNode } from 'preact';
import type { Counts, StreamOverview } from '../../../index';
import { post } from '../client';
import { duration, number, plural } from '../format';
import { link, type Params } from '../route';
import { Action, ask } from './action';
import { Table, type Column } from './table';
import { Badge } from './values';

/** A stream, or one type in it. */
interface Row {
  readonly of: StreamOverview;
  readonly type?: string;
  readonly counts: Counts;
}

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

function countColumn(
  title: string,
  field: 'due' | 'delayed' | 'parked' | 'inProgress' | 'succeeded' | 'failed' | 'cancelled',
  filter: Params,
): Column<Row> {
  const cell = ({ of: { stream }, type, counts }: Row): VNode | undefined =>
    counts[field] === 0 ? undefined : (
      <a href={link('messages', { ...filter, stream, type })}>
        <span class={field === 'failed' ? 'toned bad' : undefined}>{number(counts[field])}</span>
      </a>
    );
  return { title, kind: 'number', cell };
}

export function StreamTable({ streams }: { streams: readonly StreamOverview[] }): VNode {
  const rows = streams.flatMap((of): Row[] => [
    { of, counts: of },
    ...of.types.map((counts) => ({ of, type: counts.type, counts })),
  ]);
  const columns: Column<Row>[] = [
    {
      title: 'Stream and type',
      kind: 'wide',
      cell: ({ of, type }) => (
        <>
          <a href={link('messages', { stream: of.stream, type })}>{type ?? of.stream}</a> {!type && <Status {...of} />}
        </>
      ),
    },
    countColumn('Due', 'due', { state: 'New', delayed: 'false' }),
    countColumn('Delayed', 'delayed', { state: 'New', delayed: 'true' }),
    ...(streams.some(({ parked }) => parked > 0)
      ? [countColumn('In line', 'parked', { state: 'New', delayed: 'false' })]
      : []),
    countColumn('In progress', 'inProgress', { state: 'InProgress' }),
    countColumn('Succeeded', 'succeeded', { state: 'Succeeded' }),
    countColumn('Failed', 'failed', { state: 'Failed' }),
    countColumn('Cancelled', 'cancelled', { state: 'Cancelled' }),
    { title: 'Lag', kind: 'number', cell: ({ counts }) => (counts.due > 0 ? duration(counts.lag) : undefined) },
    {
      title: 'Per minute',
      kind: 'number',
      cell: ({ counts }) => (counts.throughput > 0 ? number(counts.throughput * 60) : undefined),
    },
    { title: 'Actions', kind: 'actions', cell: ({ of, type }) => !type && <Switch {...of} /> },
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
