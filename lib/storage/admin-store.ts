import type { MessageState } from '../contracts/message';
import type { SkipCode, StepKind } from '../contracts/workflows';
import type { Connection } from './dialect';
import type { Labels } from './records';
import type { StoredSchedule } from './schedule-store';

// Throughout this file, instants are milliseconds since the epoch.

/** Which messages are meant. All that is given must hold. */
export interface Selection {
  /** Never empty. */
  readonly states: readonly MessageState[];
  readonly ids?: readonly string[];
  /** Bounds on the id: the first two exclude it, and the last includes it. */
  readonly idAbove?: string;
  readonly idBelow?: string;
  readonly idAtMost?: string;
  readonly idEndsWith?: string;
  readonly stream?: string;
  readonly type?: string;
  readonly entityId?: string;
  readonly userId?: string;
  readonly tenantId?: string;
  readonly correlationId?: string;
  readonly orderingKey?: string;
  readonly owner?: string;
  readonly errorName?: string;
  readonly errorMessage?: string;
  readonly errorContains?: string;
  readonly delayed?: boolean;
  readonly parked?: boolean;
  readonly blocking?: boolean;
  readonly workflow?: true;
  readonly parentId?: string;
  readonly createdAfter?: number;
  readonly createdBefore?: number;
  readonly finishedAfter?: number;
  readonly finishedBefore?: number;
}

/** The first `limit` messages in the order of their ids, which is the order of their creation. */
export interface Slice {
  readonly order: 'newest' | 'oldest';
  readonly limit: number;
}

/** One message as operators see it. */
export interface MessageRow extends Labels {
  readonly id: string;
  readonly type: string;
  readonly stream: string;
  readonly state: MessageState;
  readonly attempts: number;
  readonly priority: number;
  readonly key: string | null;
  readonly orderingKey: string | null;
  readonly owner: string | null;
  readonly parked: 0 | 1;
  readonly blocking: 0 | 1;
  readonly delayed: 0 | 1;
  readonly cancelRequested: 0 | 1;
  readonly createdAt: number;
  readonly availableAt: number;
  readonly finishedAt: number | null;
  /** The outcome's error, or else that of the last failed attempt. */
  readonly errorName: string | null;
  readonly errorMessage: string | null;
  /** Absent unless content was asked for. */
  readonly payload?: string | null;
  readonly metadata?: string | null;
  readonly extras?: string | null;
}

export interface AttemptErrorRow {
  readonly attempt: number;
  readonly instanceId: string | null;
  readonly failedAt: number;
  readonly name: string;
  readonly message: string;
  readonly stack: string | null;
}

export interface WaitRow {
  readonly workflowId: string;
  readonly name: string;
  readonly kind: StepKind;
  /** The name of its signal, or the type of its children. */
  readonly awaits: string | null;
  readonly dueAt: number | null;
}

export interface StreamAndType {
  readonly stream: string;
  readonly type: string;
}

export interface DepthRow extends StreamAndType {
  readonly due: number;
  readonly delayed: number;
  readonly parked: number;
  readonly inProgress: number;
  readonly lag: number;
}

export interface CountRow extends StreamAndType {
  readonly count: number;
}

export interface BehindRow extends CountRow {
  readonly headType: string;
}

export interface OutcomeCountRow extends StreamAndType {
  readonly state: MessageState;
  readonly count: number;
  /** How many of them finished at or after the given instant. */
  readonly recent: number;
}

export interface HistoryQuery extends Partial<StreamAndType> {
  readonly from: number;
  readonly bucket: number;
  readonly buckets: number;
  /** Lag is measured on at most this many messages of each stream and bucket: the last to finish. */
  readonly sample: number;
}

/** One stream in one bucket. Buckets count from 0. */
export interface HistoryRow {
  readonly bucket: number;
  readonly succeeded: number;
  readonly failed: number;
  readonly cancelled: number;
  readonly averageLag: number | null;
  readonly maxLag: number | null;
}

export interface FailureRow {
  readonly type: string;
  readonly errorName: string;
  readonly errorMessage: string;
  readonly count: number;
  readonly firstFailedAt: number;
  readonly lastFailedAt: number;
}

export interface TenantFailureRow extends FailureRow {
  readonly tenantId: string | null;
  /** One of the messages. */
  readonly id: string;
}

export interface FinalErrorRow {
  readonly id: string;
  readonly tenantId: string | null;
  readonly type: string;
  readonly errorName: string;
  readonly errorMessage: string;
  readonly finishedAt: number;
}

/** What narrows the search for an event's deliveries, which copy it from their event. */
export interface DeliveriesQuery extends Pick<Selection, 'entityId' | 'correlationId' | 'tenantId'> {
  readonly eventId: string;
  readonly idAbove: string;
}

export interface ScheduleSearch {
  /** Part of the id, the job or the tenant, in any letter case. */
  readonly text?: string;
  readonly offset: number;
  readonly limit: number;
}

export interface InstanceRow {
  readonly instanceId: string;
  readonly startedAt: number;
  readonly seenAt: number;
  readonly details: string;
}

export interface HoldingRow extends CountRow {
  readonly owner: string;
}

/** What operators read. */
export interface AdminReads {
  /** The database's clock. */
  now(): Promise<number>;
  ids(selection: Selection, slice: Slice): Promise<string[]>;
  messages(selection: Selection, slice: Slice, withContent: boolean): Promise<MessageRow[]>;
  message(id: string, withContent: boolean): Promise<MessageRow | undefined>;
  count(selection: Selection): Promise<number>;
  /** Oldest first. */
  errors(id: string): Promise<AttemptErrorRow[]>;
  /** The waiting steps of those of the messages that are workflows, in the order in which they began. */
  waits(ids: readonly string[]): Promise<WaitRow[]>;
  /** Reads only unfinished rows. */
  depth(): Promise<DepthRow[]>;
  /** The due messages that wait behind a Failed one of their ordering key. */
  blocked(): Promise<CountRow[]>;
  /** The due messages that wait behind a due one of their ordering key which has one of these types. */
  behind(stream: string, headTypes: readonly string[]): Promise<BehindRow[]>;
  outcomeCounts(recentSince: number): Promise<OutcomeCountRow[]>;
  history(query: HistoryQuery): Promise<HistoryRow[]>;
  /** The largest groups first. */
  failures(selection: Selection, limit: number): Promise<FailureRow[]>;
  /** The same, with a group for each tenant. */
  failuresByTenant(selection: Selection, limit: number): Promise<TenantFailureRow[]>;
  /** The errors that messages ended with. The selection must name finished states only. */
  finalErrors(selection: Selection, slice: Slice): Promise<FinalErrorRow[]>;
  /** The ids of an event's deliveries, oldest first. Undefined if there is no such event. */
  deliveries(query: DeliveriesQuery): Promise<string[] | undefined>;
  schedules(search: ScheduleSearch): Promise<{ rows: StoredSchedule[]; total: number }>;
  /** Those whose last heartbeat still holds. */
  instances(): Promise<InstanceRow[]>;
  holdings(): Promise<HoldingRow[]>;
  pausedStreams(): Promise<string[]>;
  /** Whether the application's pool leads to a standby, or to a database or session that is read-only. */
  isReadOnly(): Promise<boolean>;
}

/** A message that an action changed, or for which it left a cancel request. */
export interface Touched {
  readonly stream: string;
  readonly requested: 0 | 1;
}

/** Called in the transaction of a retry, with the messages that it has locked. Resolves with those to skip, and why. */
export type RetryReviewer = (connection: Connection, ids: readonly string[]) => Promise<ReadonlyMap<string, SkipCode>>;

/**
 * What operators change. Each action is atomic and waits for no message's lock. It passes over a message that is
 * locked, or that is no longer in one of `states`.
 */
export interface AdminWrites {
  /** Gives Failed and Cancelled messages a new budget. One that blocks its key returns as the key's head. */
  retry(ids: readonly string[], states: readonly MessageState[], review?: RetryReviewer): Promise<Touched[]>;
  /** Ends waiting messages and Failed ones that block a key. For a running or locked one it leaves a request. */
  cancel(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]>;
  /** Makes delayed messages due. */
  runNow(ids: readonly string[]): Promise<Touched[]>;
  /** Removes every trace of messages that are not running. */
  delete(ids: readonly string[], states: readonly MessageState[]): Promise<Touched[]>;
  /** These two resolve with whether they changed anything. */
  pause(stream: string): Promise<boolean>;
  resume(stream: string): Promise<boolean>;
}

export interface AdminStore {
  readonly reads: AdminReads;
  readonly writes: AdminWrites;
}
