// What the server and the page agree on. The page bundles this file, so it imports nothing but types.
import type {
  ActionName,
  ActionResult,
  FailureGroup,
  HistoryBucket,
  LiveInstance,
  MessageDetails,
  MessagePage,
  MessageSummary,
  Overview,
  RecurringSchedule,
  SubscriptionInfo,
  ThrottleInfo,
} from '../index';

/** Sent with every call. A form or a link on another site cannot set it. */
export const REQUEST_HEADER = 'x-outbox-dashboard';
/** Sent with every answer: the server's clock, in milliseconds since the epoch. */
export const CLOCK_HEADER = 'x-outbox-now';
/** Carries a signal's payload, as percent-encoded JSON. In the query string, the payload would reach the access log. */
export const PAYLOAD_HEADER = 'x-outbox-payload';

export const STEPS_SHOWN = 100;
export const PAGE_SIZE = 50;
export const MAX_GROUPS = 100;

/** A value as it is after JSON. */
export type Wire<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Wire<T[Key]> } : T;

export interface Session {
  readonly title: string;
  readonly readOnly: boolean;
  /** Whether a filter may take `errorContains`, and failures may be grouped by their exact text. */
  readonly searchesErrors: boolean;
}

/** The body of every answer that is no success. */
export interface ErrorBody {
  readonly error: string;
  /** What the database or its driver said. */
  readonly detail?: string;
}

export interface ShownMessage extends Omit<MessageDetails, 'metadata'> {
  readonly metadata: unknown;
  /** How many steps a workflow has, and how many come before those in `steps`. */
  readonly stepCount?: number;
  readonly stepsBefore?: number;
}

/**
 * What a bulk action would do. The page then sends the action with `filter`, one batch in each call: with a slice of
 * `ids` if there are any, and otherwise with `step` and a cursor.
 */
export interface Plan {
  readonly count: number;
  readonly held: number;
  readonly filter: Record<string, string>;
  readonly ids?: readonly string[];
}

export interface MessageAnswers {
  messages: MessagePage;
  message: { message?: ShownMessage; related: MessageSummary[] };
  /** The list is undefined unless the message is an event. */
  deliveries: { deliveries?: MessageSummary[] };
  count: number;
  plan: Plan;
  /** The first of these fields in which some message has the text that was searched for, if there is one. */
  find: { field?: 'id' | 'entityId' | 'correlationId' };
  failures: Omit<FailureGroup, 'filter' | 'example' | 'examples'>[];
}

/** With the parameter `step`, an action handles only the batch after `cursor`, and gives the cursor of the next. */
export type MessageActions = Record<ActionName, ActionResult & { nextCursor?: string }>;

export interface ShownSchedule extends RecurringSchedule {
  readonly laterRuns: Date[];
  readonly problem?: { readonly kind: 'overdue' | 'unreadable'; readonly reason: string };
}

export interface ScheduleAnswers {
  /** A page that is asked for by `cursor`, and not by `offset`, has no total. */
  schedules: { schedules: ShownSchedule[]; total?: number; nextCursor?: string };
}

export interface ScheduleActions {
  enableSchedule: true;
  disableSchedule: true;
  runSchedule: string;
}

export interface SubscriptionAnswers {
  subscriptions: (SubscriptionInfo & { waiting: number; inProgress: number; lag: number })[];
}

export interface SubscriptionActions {
  replaySubscription: number;
  removeSubscription: true;
}

export interface ThrottleActions {
  setThrottle: true;
  resetThrottle: boolean;
}

export interface WorkflowActions {
  signal: true;
}

/** The answers to GET, by the value of `api`. */
export interface Answers extends MessageAnswers, ScheduleAnswers, SubscriptionAnswers {
  overview: Overview;
  history: HistoryBucket[];
  instances: LiveInstance[];
  throttles: ThrottleInfo[];
}

export type Queries = Wire<Answers> & { session: Session };

/** The answers to POST, by the value of `api`. */
export interface Actions
  extends MessageActions, ScheduleActions, SubscriptionActions, ThrottleActions, WorkflowActions {
  pause: boolean;
  resume: boolean;
}
