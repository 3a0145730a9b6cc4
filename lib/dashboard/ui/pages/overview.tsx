import type { VNode } from 'preact';
import type { Queries } from '../../protocol';
import { now } from '../clock';
import { duration, number, plural } from '../format';
import { Await } from '../parts/await';
import { Chart } from '../parts/chart';
import { Card, Page } from '../parts/frame';
import { Segments } from '../parts/navigation';
import { FILTERS, StreamTable } from '../parts/streams';
import { Stuck } from '../parts/stuck';
import { useQuery } from '../query';
import { link, type Params } from '../route';

/** The counts and the charts read more rows than a list does, so they update less often. */
const COUNTS_REFRESH_MS = 3000;
/** The periods that the charts offer, and how many milliseconds pass between updates of each. */
const PERIODS = new Map([
  ['5m', 5000],
  ['1h', 10_000],
  ['24h', 60_000],
  ['7d', 300_000],
]);
const ROUND_DURATIONS = [1, 1000, 60_000, 3_600_000].flatMap((unit) =>
  [1, 2, 5, 10, 20, ...(unit === 1 || unit === 3_600_000 ? [50, 100, 200, 500] : [30])].map((count) => count * unit),
);

export function OverviewPage({ params }: { params: Params }): VNode {
  const period = params.period && PERIODS.has(params.period) ? params.period : '1h';
  const overview = useQuery('overview', {}, COUNTS_REFRESH_MS);
  const history = useQuery('history', { period }, PERIODS.get(period));
  const options = [...PERIODS.keys()].map((name) => [name, name] as const);
  return (
    <Page
      title="Overview"
      tools={<Segments label="Period of the charts" name="period" params={params} current={period} options={options} />}
    >
      <Await query={overview}>
        {(data) => (
          <>
            <Stuck streams={data.streams} />
            <Tiles {...data} />
            <Await query={overview.error || overview.isSlow ? { data: history.data } : history}>
              {(buckets) => <Charts buckets={buckets} />}
            </Await>
            <Card title="Streams" note="Finished messages count until retention removes them">
              <StreamTable streams={data.streams} />
            </Card>
          </>
        )}
      </Await>
    </Page>
  );
}

function Tiles({ totals, window }: Queries['overview']): VNode {
  const due = link('messages', FILTERS.due);
  const { throttled } = totals;
  const recently = `in the last ${duration(window)}`;
  const tiles = [
    ['Due', number(totals.due), throttled > 0 ? `${number(throttled)} throttled` : 'ready for a worker', due],
    ['Lag', duration(totals.lag), 'wait for a worker', due],
    ['In progress', number(totals.inProgress), 'held by workers', link('messages', FILTERS.inProgress)],
    ['Delayed', number(totals.delayed), 'due later', link('messages', FILTERS.delayed)],
    ['Per minute', number(totals.throughput * 60), recently, link('messages', FILTERS.succeeded)],
    ['Failed', number(totals.failed), `${number(totals.recent.failed)} ${recently}`, link('failures')],
  ];
  return (
    <div class="tiles">
      {tiles.map(([name, value, remark, href]) => (
        <a class={`card tile ${name === 'Failed' && totals.failed > 0 ? 'bad' : ''}`} href={href}>
          <span>{name}</span> <strong>{value}</strong> <small>{remark}</small>
        </a>
      ))}
    </div>
  );
}

function Charts({ buckets }: { buckets: Queries['history'] }): VNode {
  const times = buckets.map(({ start }) => Date.parse(start));
  const size = times[1]! - times[0]!;
  const total = (field: 'succeeded' | 'failed'): number => buckets.reduce((sum, bucket) => sum + bucket[field], 0);
  // The last bucket is still filling. If its count were divided by a full length, every chart would end in a fall.
  const lengthOf = (start: number): number => Math.min(size, Math.max(now() - start, size / 10));
  const rate = (field: 'succeeded' | 'failed'): number[] =>
    buckets.map(
      (bucket, index) => (bucket[field] * 60_000) / (index === times.length - 1 ? lengthOf(times[index]!) : size),
    );
  const longest = Math.max(0, ...buckets.map(({ maxLag }) => maxLag ?? 0));
  return (
    <div class="pair">
      <Card title="Throughput" note="Messages a minute">
        <Chart
          summary={`In this period ${plural(total('succeeded'), 'message')} succeeded and ${number(total('failed'))} failed.`}
          times={times}
          format={(value) => value.toLocaleString('en', { notation: 'compact', maximumFractionDigits: 1 })}
          series={[
            { label: 'Succeeded', tone: 'good', values: rate('succeeded') },
            { label: 'Failed', tone: 'bad', values: rate('failed') },
          ]}
        />
      </Card>
      <Card title="Lag" note="From due to finished">
        <Chart
          summary={`In this period the longest time from due to finished was ${duration(longest)}.`}
          times={times}
          format={duration}
          tickIntervals={ROUND_DURATIONS}
          series={[
            { label: 'Longest', tone: 'warn', values: buckets.map(({ maxLag }) => maxLag ?? null) },
            { label: 'Average', tone: 'info', values: buckets.map(({ averageLag }) => averageLag ?? null) },
          ]}
        />
      </Card>
    </div>
  );
}
