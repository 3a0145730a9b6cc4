import type { VNode } from 'preact';
import type { ShownSchedule, Wire } from '../../protocol';
import { now } from '../clock';
import { absolute, relative } from '../format';

const HALF_A_YEAR_MS = 182 * 86_400_000;

/** The next run in the schedule's zone and in the operator's, and the dates of the two after it. */
export function NextRuns({ nextRunAt, laterRuns, timeZone }: Wire<ShownSchedule>): VNode {
  const zone = isKnown(timeZone) ? timeZone : undefined;
  const inItsZone = absolute(nextRunAt, zone);
  const inLocalZone = absolute(nextRunAt);
  return (
    <>
      {inItsZone}
      {inItsZone !== inLocalZone && <span class="note">{inLocalZone} for you</span>}
      <span class="note">{relative(nextRunAt)}</span>
      {laterRuns.length > 0 && <span class="note">Then {laterRuns.map((at) => short(at, zone)).join(' and ')}</span>}
    </>
  );
}

function short(instant: string, timeZone: string | undefined): string {
  const year = Date.parse(instant) - now() > HALF_A_YEAR_MS ? 'numeric' : undefined;
  const parts = { year, month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit' } as const;
  return new Date(instant).toLocaleString(undefined, { ...parts, timeZone });
}

function isKnown(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat(undefined, { timeZone }));
  } catch {
    return false;
  }
}
