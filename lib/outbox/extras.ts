import type { TraceCarrier } from '../core/handler-contract';
import type { NewMessage } from '../storage/records';

/** The job to write when this one succeeds. */
export type NextJob = Pick<NewMessage, 'type' | 'stream' | 'priority' | 'retry' | 'payload'>;

/** What the library itself stores beside a payload. */
export interface Extras {
  readonly trace?: TraceCarrier;
  readonly next?: NextJob;
}

export function readExtras(text: string | null): Extras {
  return text === null ? {} : ((JSON.parse(text) as Extras | null) ?? {});
}

/** Whether a stored continuation is whole, and so can be written. */
export function isNextJob(value: unknown): value is NextJob {
  const { type, stream, priority, retry, payload } = Object(value) as Record<string, unknown>;
  const hasNames = typeof type === 'string' && typeof stream === 'string' && Number.isInteger(priority);
  return hasNames && [retry, payload].every((text) => text === null || typeof text === 'string');
}

export function addExtras(message: NewMessage, extras: Extras): NewMessage {
  const text = JSON.stringify({ ...readExtras(message.extras), ...extras });
  return text === '{}' ? message : { ...message, extras: text };
}
