import type { VNode } from 'preact';
import { warningsOf, limitsInWords, overrideOf, rateInWords, HELD_BACK_LABELS } from '../../limits';
import { duration, number, relative } from '../format';
import { Action } from '../parts/action';
import { Await } from '../parts/await';
import { Banner, Card, Empty, Page } from '../parts/frame';
import { Table, type Column } from '../parts/table';
import { override, reset, type Throttle } from '../parts/throttle-actions';
import { Badge, Facts, Meter } from '../parts/values';
import { useQuery } from '../query';
import { link, type Params } from '../route';

/**
 * The whole throttle, or one of its groups. A group that is listed only for its override, and is not among the busiest,
 * has no figures in `use`.
 */
interface Row {
  readonly throttle: Throttle;
  readonly isWhole?: true;
  readonly group?: string;
  readonly use?: Throttle['groups'][number];
}

const REFRESH_MS = 3000;

const labelOf = ({ isWhole, group }: Row): string => (isWhole ? 'All groups' : (group ?? 'No group'));
/** The messages that have no group cannot be given limits of their own. */
const canOverride = ({ isWhole, group }: Row): boolean => isWhole === true || group !== undefined;

function gauge(used: number, limit: number, text: string): VNode {
  return (
    <span class="gauge">
      {number(used)} of {text} <Meter used={used} of={limit} />
    </span>
  );
}

function Name(row: Row): VNode {
  const { heldBackBy, heldUntil } = row.use ?? {};
  const limits = canOverride(row) && overrideOf(row.throttle, row.group);
  return (
    <>
      <div class="inline">
        {labelOf(row)}
        {heldBackBy && (
          <Badge tone={heldBackBy === 'hold' ? 'warn' : 'info'}>
            {HELD_BACK_LABELS[heldBackBy]}
            {heldUntil && `, ends ${relative(heldUntil)}`}
          </Badge>
        )}
      </div>
      {limits && <span class="note">Override: {limitsInWords(limits)}</span>}
    </>
  );
}

function Actions(row: Row): VNode {
  const { throttle, group, use } = row;
  const subject = group === undefined ? throttle.name : `${group} in ${throttle.name}`;
  return (
    <>
      {(overrideOf(throttle, group) || use?.heldUntil) && (
        <Action key="reset" run={() => reset(throttle, group)} label={`Reset ${subject}`}>
          Reset
        </Action>
      )}
      <Action key="override" run={() => override(throttle, group)} label={`Override ${subject}`}>
        Override
      </Action>
    </>
  );
}

const COLUMNS: Column<Row>[] = [
  { title: 'Busiest groups', kind: 'wide', cell: (row) => <Name {...row} /> },
  {
    title: 'Running',
    kind: 'number',
    cell: ({ use }) =>
      use?.limits.concurrency
        ? gauge(use.running, use.limits.concurrency, number(use.limits.concurrency))
        : use && number(use.running),
  },
  {
    title: 'Started',
    kind: 'number',
    cell: ({ use }) => use?.limits.rate && gauge(use.started, use.limits.rate.max, rateInWords(use.limits.rate)),
  },
  { title: 'Due', kind: 'number', cell: ({ use }) => use && number(use.due) },
  { title: 'Actions', kind: 'actions', cell: (row) => (canOverride(row) ? <Actions {...row} /> : undefined) },
];

function ThrottleCard({ throttle }: { throttle: Throttle }): VNode {
  const { name, limits, types, groups, groupOverrides, due, longestWait } = throttle;
  const quiet = groupOverrides.filter(({ group }) => !groups.some((busy) => busy.group === group));
  const rows: Row[] = [
    { throttle, isWhole: true, use: throttle },
    ...groups.map((use) => ({ throttle, group: use.group, use })),
    ...quiet.map(({ group }) => ({ throttle, group })),
  ];
  const facts = {
    Limits: limitsInWords(limits),
    Types: types.length > 0 && (
      <div class="inline">
        {types.map((type) => (
          <a class="chip" href={link('messages', { type })}>
            {type}
          </a>
        ))}
      </div>
    ),
    'Longest wait': due > 0 && duration(longestWait),
  };
  const tools = (
    <Action run={() => override(throttle, null)} label={`Override a group of ${name}`}>
      Override a group
    </Action>
  );
  return (
    <Card title={name} tools={tools}>
      {warningsOf(throttle).map((warning) => (
        <Banner tone="warn">{warning}</Banner>
      ))}
      <Facts facts={facts} />
      <Table
        columns={COLUMNS}
        rows={rows}
        keyOf={({ isWhole, group }) => JSON.stringify([isWhole, group])}
        classOf={({ isWhole }) => (isWhole ? 'group' : undefined)}
      />
    </Card>
  );
}

export function ThrottlesPage({ params: { name } }: { params: Params }): VNode {
  const tools = name && (
    <a class="button" href={link('throttles')}>
      See all
    </a>
  );
  return (
    <Page title="Throttles" note="Limits that hold across all workers" tools={tools}>
      <Await query={useQuery('throttles', {}, REFRESH_MS)}>
        {(all) => {
          const shown = all.filter((throttle) => !name || throttle.name === name);
          return shown.length > 0 ? (
            shown.map((throttle) => <ThrottleCard key={throttle.name} throttle={throttle} />)
          ) : (
            <div class="card">
              <Empty icon="throttles" title={name ? 'There is no such throttle' : 'No throttles'}>
                One appears while a worker that handles its messages is up, or while it has an override.
              </Empty>
            </div>
          );
        }}
      </Await>
    </Page>
  );
}
