import { NIL } from 'uuid';
import { JobWorker } from '../hosting/job-worker';
import type { Notification } from '../storage/store';
import { now } from '../support/timers';
import type { Runtime, Upkeep } from '../worker/runtime';
import { ChildWatch } from './child-watch';
import { deliverSignals } from './signal-watch';
import { SIGNAL_SENT } from './signals';

/** A sweep rests this many times as long as it has worked, so many waiting workflows do not keep a worker busy. */
const REST_FACTOR = 30;
/** But for no more polls than this, since a sweep may have been slow only because the database stalled. */
const MAX_REST_POLLS = 30;
/** After a look that found nothing, so many polls pass before the next, unless there is a hint. */
const QUIET_POLLS = 5;

/**
 * Ends the waits of workflows. The tables say all that has happened, and a poll acts on it. What this worker's own runs
 * and the announcements tell it are hints, which only make that sooner.
 */
export class Waker implements Upkeep {
  private readonly children: ChildWatch;
  private readonly worker: JobWorker;
  private readonly hinted = new Set<string>();
  private mayHaveSignals = false;
  private polledAt = 0;
  private signalsAt = 0;
  private sweep = { after: NIL as string, at: 0 };
  private lastTurn: Promise<unknown> = Promise.resolve();

  /** A worker that runs no workflow does not poll. It only follows up the children that it has run. */
  constructor(
    private readonly runtime: Runtime,
    private readonly polls: boolean,
  ) {
    const { workerStore, settings, reporter } = runtime;
    this.children = new ChildWatch(workerStore.connections, this.announce);
    const process = (signal: AbortSignal): Promise<void> =>
      this.inTurn(() => this.tick(signal)).catch((error: unknown) => {
        if (!signal.aborted) reporter.problem('wake workflows', error);
      });
    const period = polls ? settings.pollInterval : 0;
    this.worker = new JobWorker({ name: 'workflows', period, process, logger: settings.logger });
  }

  start(): Promise<void> {
    return this.worker.start();
  }

  stop(): Promise<void> {
    return this.worker.stop();
  }

  catchUp(): Promise<void> {
    return this.inTurn(async () => {
      await this.followHints(this.polls);
      if (this.polls) await sweepAll(this.children);
    });
  }

  onNotification(notification: Notification): void {
    if (notification === SIGNAL_SENT && this.polls) this.hintSignals();
  }

  hintSignals(): void {
    this.mayHaveSignals = true;
    this.worker.trigger();
  }

  hintStep(id: string): void {
    if (this.children.isQuiet) this.sweep.at = 0;
    this.hinted.add(id);
    this.worker.trigger();
  }

  private readonly announce = (notifications: Notification[]): void => this.runtime.announcer.announce(notifications);

  private async tick(signal: AbortSignal): Promise<void> {
    const { pollInterval } = this.runtime.settings;
    const isPoll = this.polls && now() - this.polledAt >= pollInterval * 0.9;
    if (isPoll) this.polledAt = now();
    await this.followHints(isPoll && now() >= this.signalsAt);
    const began = now();
    if (!isPoll || began < this.sweep.at) return;
    let after: string | undefined = this.sweep.after;
    do after = await this.children.sweep(after);
    while (after && !signal.aborted && now() - began < pollInterval / REST_FACTOR);
    const rest = Math.min((now() - began) * (REST_FACTOR - 1), MAX_REST_POLLS * pollInterval);
    const quiet = this.children.isQuiet ? QUIET_POLLS * pollInterval : 0;
    this.sweep = { after: after ?? NIL, at: now() + Math.max(rest, quiet) - pollInterval / 2 };
  }

  /** A hint that is lost with a failure is made up for by the poll. */
  private async followHints(isPoll: boolean): Promise<void> {
    const [stepIds, looksForSignals] = [[...this.hinted], isPoll || this.mayHaveSignals];
    this.hinted.clear();
    this.mayHaveSignals = false;
    if (looksForSignals) await this.lookForSignals();
    await this.children.check(stepIds);
  }

  /** Where nothing announces a signal to this worker, every poll looks. */
  private async lookForSignals(): Promise<void> {
    const { workerStore, settings } = this.runtime;
    this.signalsAt = 0;
    const hasFound = await deliverSignals(workerStore.connections, this.announce);
    if (!hasFound && settings.notifications && workerStore.canListen)
      this.signalsAt = now() + (QUIET_POLLS - 0.5) * settings.pollInterval;
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.lastTurn.then(work);
    this.lastTurn = turn.catch(() => undefined);
    return turn;
  }
}

export async function sweepAll(children: ChildWatch, signal?: AbortSignal): Promise<void> {
  for (let after: string | undefined = NIL; after && !signal?.aborted;) after = await children.sweep(after);
}
