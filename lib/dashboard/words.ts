// What the page and the command line both say. The page bundles this file, so it imports nothing but types.
import type { Progress, StepInfo } from '../index';

const figure = (value: number): string => value.toLocaleString('en');

export function progressInWords({ done, total, text }: Progress): string {
  const count = done === undefined ? '' : `${figure(done)}${total === undefined ? '' : ` of ${figure(total)}`}`;
  return [count, text].filter(Boolean).join(' · ');
}

/** What a step waits for, worded to follow "waits for". `timeOf` formats an instant to follow "until" or "at". */
export function waitInWords<Instant>(
  { kind, signal, until, children }: Pick<StepInfo, 'kind' | 'signal' | 'children'> & { until?: Instant },
  timeOf: (instant: Instant) => string | undefined,
): string {
  const time = until === undefined ? '' : timeOf(until);
  if (kind === 'waitFor') return `the signal ${signal}${time && `, until ${time}`}`;
  if (kind === 'sleep') return `the end of a sleep${time && `, at ${time}`}`;
  if (kind === 'step' || time) return `another attempt${time && `, at ${time}`}`;
  if (kind === 'run') return children ? `its child ${children.type}` : 'its child';
  if (!children) return 'its children';
  const { type, total, succeeded, failed } = children;
  return `${figure(total - succeeded - failed)} of its ${figure(total)} children of ${type}`;
}

/** When an attempt happened, for a message that an operator has retried this many times since. */
export function retriesAgoInWords(retriesSince: number): string {
  return retriesSince === 1 ? 'before the last retry' : `${retriesSince} retries ago`;
}
