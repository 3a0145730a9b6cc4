import type { TraceCarrier } from '../contracts/handler';
import type { NewMessage } from '../storage/records';
import { readJson } from '../support/read-json';

/** The job to write when this one succeeds. */
export type NextJob = Pick<NewMessage, 'type' | 'stream' | 'priority' | 'retry' | 'payload'>;

/** What the library itself stores beside a payload. */
export interface Extras {
  readonly trace?: TraceCarrier;
  readonly next?: NextJob;
  /** The event that a subscription's message is for. */
  readonly eventId?: string;
  /** The throttle group that the enqueue named. */
  readonly group?: string;
  /** For a workflow's child, the id of the step that started it. */
  readonly step?: string;
}

export function readExtras(text: string | null): Extras {
  return text === null ? {} : ((readJson(text) as Extras | null) ?? {});
}

/**
 * Reads one text field of stored extras. Damaged extras count as none, and extras that lack the field are not parsed.
 */
export function textIn(extras: string | null | undefined, field: 'eventId' | 'group' | 'step'): string | undefined {
  if (!extras?.includes(`"${field}"`)) return undefined;
  try {
    const text = readExtras(extras)[field];
    return typeof text === 'string' ? text : undefined;
  } catch {
    return undefined;
  }
}

export function eventIdOf(extras: string | null | undefined): Pick<Extras, 'eventId'> | undefined {
  const eventId = textIn(extras, 'eventId');
  return eventId === undefined ? undefined : { eventId };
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
