// What the server and the page agree on. The page bundles this file, so it imports nothing but types.
import type { ActionResult, FailureGroup, HistoryBucket, LiveInstance, MessageDetails } from '../index';
import type { MessagePage, MessageSummary, Overview, RecurringSchedule } from '../index';

/** Sent with every call. A form or a link on another site cannot set it. */
export const REQUEST_HEADER = 'x-outbox-dashboard';

/** A value as it is after JSON. */
export type Wire<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Wire<T[Key]> } : T;

export interface Session {
  readonly title: string;
  readonly readOnly: boolean;
}

/** The answers to GET, by the value of `api`. */
export interface Answers {
  overview: Overview;
  history: HistoryBucket[];
  messages: MessagePage;
  message: { message?: Omit<MessageDetails, 'metadata'> & { metadata: unknown }; related: MessageSummary[] };
  /** What the text is the id of, if anything. */
  find: { field?: 'id' | 'entityId' | 'correlationId' };
  failures: (Omit<FailureGroup, 'filter'> & { errorHash: string })[];
  schedules: { schedules: (RecurringSchedule & { laterRuns: Date[] })[]; nextCursor?: string };
  instances: LiveInstance[];
}

export type Queries = Wire<Answers> & { session: Session };

export type MessageAction = 'retry' | 'cancel' | 'runNow' | 'delete';

/** The answers to POST, by the value of `api`. */
export interface Actions extends Record<MessageAction, ActionResult> {
  pause: boolean;
  resume: boolean;
  enableSchedule: true;
  disableSchedule: true;
  runSchedule: string;
}
