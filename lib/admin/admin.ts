import type { Duration } from '../core/duration';
import { ValidationError } from '../core/errors';
import { streamName } from '../core/fields';
import type { IJobScheduler } from '../core/job-contract';
import { parseOrThrow } from '../core/parse';
import type { Settings } from '../core/settings';
import type { AdminReads, AdminStore } from '../storage/admin-store';
import type { Signal } from '../storage/store';
import { runAction, type Action } from './actions';
import { checkHealth, type Health, type HealthOptions, type WorkerVitals } from './health';
import type { ActionOptions, ActionResult, ActionTarget, ListOptions } from './message-contract';
import type { MessageDetails, MessageFilter, MessagePage } from './message-contract';
import { countMessages, getMessage, listMessages, waitForMessage, type FinalState } from './messages';
import type { AdminSchedules, Depth, FailureGroup, HistoryBucket } from './report-contract';
import type { HistoryOptions, LiveInstance, Overview } from './report-contract';
import { readDepth, readFailures, readHistory, readInstances, readOverview } from './reports';

export interface AdminParts {
  readonly store: AdminStore;
  readonly settings: Settings;
  readonly announce: (signals: Iterable<Signal>) => void;
  /** A scheduler that autocommits. */
  readonly jobs: () => IJobScheduler;
  readonly vitals: () => WorkerVitals | undefined;
}

/** Queries and actions for operators. They need no consumer, no `start()` and no message's definition. */
export class Admin {
  /** Recurring schedules. */
  readonly schedules: AdminSchedules;
  readonly #parts: AdminParts;
  readonly #reads: AdminReads;
  #probe: { answer: Promise<Depth[]>; startedAt: number } | undefined;

  constructor(parts: AdminParts) {
    this.#parts = parts;
    this.#reads = parts.store.reads;
    this.schedules = {
      list: (filter) => parts.jobs().listRecurring(filter),
      enable: (id) => parts.jobs().enableRecurring(id),
      disable: (id) => parts.jobs().disableRecurring(id),
      run: (id) => parts.jobs().runRecurringNow(id),
    };
  }

  /** One message, or undefined if there is none with this id. */
  get(id: string): Promise<MessageDetails | undefined> {
    return getMessage(this.#reads, id);
  }

  /** One page of messages, newest first unless `order` says otherwise. */
  list(options: ListOptions = {}): Promise<MessagePage> {
    return listMessages(this.#reads, options);
  }

  /** How many messages match. */
  count(filter: MessageFilter = {}): Promise<number> {
    return countMessages(this.#reads, filter);
  }

  /** Resolves with the state that a message ends in. Rejects with `WaitTimeoutError` after `timeout`, 30 s by default. */
  waitFor(id: string, options: { timeout?: Duration; signal?: AbortSignal } = {}): Promise<FinalState> {
    return waitForMessage(this.#reads, id, options);
  }

  /** Counts by stream, type and state. It reads every kept outcome. `window` is what counts as recent: 5 min by default. */
  overview(options: { window?: Duration } = {}): Promise<Overview> {
    return readOverview(this.#reads, this.#parts.settings.streams, options);
  }

  /** Depth and lag of each stream and type that has unfinished messages. It reads no history, so it suits metrics. */
  depth(): Promise<Depth[]> {
    return readDepth(this.#reads);
  }

  /** What finished in each bucket of time, oldest first, empty buckets included. */
  history(options: HistoryOptions = {}): Promise<HistoryBucket[]> {
    return readHistory(this.#reads, options);
  }

  /** Failed messages grouped by type and error: the `limit` largest groups, 100 by default. */
  failures(filter: Omit<MessageFilter, 'state'> & { limit?: number } = {}): Promise<FailureGroup[]> {
    return readFailures(this.#reads, filter);
  }

  /** The live workers, and what each holds. */
  instances(): Promise<LiveInstance[]> {
    return readInstances(this.#reads);
  }

  /** Checks the database, the lag and this host's consumers. It rejects only for bad options. */
  health(options: HealthOptions = {}): Promise<Health> {
    return checkHealth(() => this.#sharedDepth(), this.#parts.vitals, this.#parts.settings, options);
  }

  /** Makes Failed or Cancelled messages New, with a new budget. A filter that names no state means Failed. */
  retry(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('retry', target, options);
  }

  /** Ends waiting messages and asks running ones to stop. It also ends a Failed message that blocks its key. */
  cancel(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('cancel', target, options);
  }

  /** Makes delayed messages due now. An ordered message still waits for its turn. */
  runNow(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('runNow', target, options);
  }

  /** Removes messages for good, with their errors. A running message is skipped. */
  delete(target: ActionTarget, options?: ActionOptions): Promise<ActionResult> {
    return this.#act('delete', target, options);
  }

  /** Stops every worker from claiming in a stream. What they hold still runs. Resolves with false if it was paused. */
  async pause(stream: string): Promise<boolean> {
    return this.#parts.store.writes.pause(parseOrThrow(streamName, stream, 'The stream to pause', ValidationError));
  }

  /** Lets workers claim in a stream again. Resolves with false if it was not paused. */
  async resume(stream: string): Promise<boolean> {
    const { store, announce } = this.#parts;
    const resumed = await store.writes.resume(
      parseOrThrow(streamName, stream, 'The stream to resume', ValidationError),
    );
    if (resumed) announce([stream]);
    return resumed;
  }

  /** Probes share a query, or they would pile up behind an exhausted pool. One on a dead socket is given up in time. */
  #sharedDepth(): Promise<Depth[]> {
    const { queryTimeout } = this.#parts.settings;
    if (this.#probe && performance.now() - this.#probe.startedAt < queryTimeout) return this.#probe.answer;
    const answer = this.depth().finally(() => {
      if (this.#probe?.answer === answer) this.#probe = undefined;
    });
    this.#probe = { answer, startedAt: performance.now() };
    return answer;
  }

  #act(action: Action, target: ActionTarget, options: ActionOptions = {}): Promise<ActionResult> {
    return runAction(this.#parts.store, this.#parts.announce, action, target, options);
  }
}
