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

export function addExtras(message: NewMessage, extras: Extras): NewMessage {
  const text = JSON.stringify({ ...readExtras(message.extras), ...extras });
  return text === '{}' ? message : { ...message, extras: text };
}
