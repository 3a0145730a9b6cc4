import type { VNode } from 'preact';
import type { StreamOverview } from '../../../index';
import { plural } from '../format';
import { link } from '../route';
import { Banner } from './frame';
import { FILTERS } from './streams';

/** The banner has at most this many lines. Any further problems are flagged in the table of streams. */
const MAX_LINES = 4;

/** Backlogs that look idle or merely slow, but will not move until somebody acts. */
export function Stuck({ streams }: { streams: readonly StreamOverview[] }): VNode | null {
  const lines = streams.flatMap((of) => [
    ...(of.blocked > 0 ? [blocked(of)] : []),
    ...(of.paused ? [] : [...behindUnhandled(of), ...unhandled(of)]),
  ]);
  if (lines.length === 0) return null;
  return (
    <Banner tone="bad">
      {lines.slice(0, MAX_LINES)}
      {lines.length > MAX_LINES && <p>And {lines.length - MAX_LINES} more, flagged in the table below.</p>}
    </Banner>
  );
}

function blocked({ stream, blocked }: StreamOverview): VNode {
  return (
    <p>
      A failure of their ordering key holds up {plural(blocked, 'message')} in <strong>{stream}</strong>.{' '}
      <a href={link('messages', { state: 'Failed', blocking: 'true', stream })}>See what blocks them</a>
    </p>
  );
}

function behindUnhandled({ stream, types }: StreamOverview): VNode[] {
  return types.flatMap(({ type, behindUnhandled = [] }) =>
    behindUnhandled.map(({ type: blockedBy, count }) => (
      <p>
        No live worker handles <strong>{blockedBy}</strong>, whose ordering key holds up {plural(count, 'message')} of{' '}
        {type} in {stream}.{' '}
        <a href={link('messages', { ...FILTERS.due, stream, type: blockedBy })}>See what blocks them</a>
      </p>
    )),
  );
}

function unhandled(of: StreamOverview): VNode[] {
  const { stream, consumers, types } = of;
  // With no consumer at all, the stream is the cause, and not each of its types.
  const causes = consumers === 0 ? [{ type: undefined, unhandled: of.unhandled }] : types;
  return causes
    .filter(({ unhandled }) => unhandled > 0)
    .map(({ type, unhandled }) => (
      <p>
        No live worker {type ? 'handles' : 'consumes'} <strong>{type ?? stream}</strong>
        {type && ` in ${stream}`}, which has{' '}
        <a href={link('messages', { ...FILTERS.due, stream, type })}>{plural(unhandled, 'due message')}</a>.{' '}
        <a href={link('instances')}>See the workers</a>
      </p>
    ));
}
