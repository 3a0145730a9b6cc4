import { NIL } from 'uuid';
import { Mutex } from '../support/mutex';
import type { FeatureServices } from '../worker/extension';
import { inBatches, type MaintenanceTask } from '../worker/maintenance-task';
import { ChildWatch } from './child-watch';
import { deliverSignals } from './signal-watch';
import { SIGNAL_SENT } from './signals';

/** Where notifications announce signals, a poll is only a safety net, and comes this many times less often. */
const POLLS_PER_QUIET_LOOK = 5;
/** The repair reads every step that waits for children, so it runs this many times less often than a poll. */
const POLLS_PER_REPAIR = 60;

type WakerServices = Pick<FeatureServices, 'connections' | 'settings' | 'announce' | 'trigger'>;

/**
 * Ends the waits of workflows for signals and for children.
 *
 * Each reason to wake a workflow is a row: an unseen signal, or a request to check a step. Polls act on those rows, so
 * nothing is lost in a crash. This worker's own runs also give hints, which only make that sooner. What is changed by hand
 * or by an earlier release leaves no request, and a slow repair finds it.
 */
export class Waker {
  readonly tasks: readonly MaintenanceTask[];
  private readonly children: ChildWatch;
  /** The tasks take turns. Each skips a workflow that is locked, and would otherwise miss what another has locked. */
  private readonly mutex = new Mutex();
  private readonly hintedSteps = new Set<string>();
  private readonly hints: MaintenanceTask;
  private readonly signals: MaintenanceTask;

  /** A worker that runs no workflows does not poll. It follows up the children that it has run, and repairs seldom. */
  constructor(
    private readonly services: WakerServices,
    runsWorkflows: boolean,
  ) {
    const { connections, announce, settings } = services;
    this.children = new ChildWatch(connections, announce);
    const followHints = (): Promise<void> => this.mutex.run(() => this.followHints());
    this.hints = {
      name: 'wake workflows whose children have ended',
      every: Infinity,
      once: 'per worker',
      run: followHints,
      drain: followHints,
    };
    this.signals = this.signalTask();
    this.tasks = runsWorkflows
      ? [this.signals, this.hints, this.requestTask(), this.repairTask(settings.pollInterval * POLLS_PER_REPAIR, true)]
      : [this.hints, this.repairTask(settings.retention.sweepInterval, false)];
  }

  /** A workflow has gone to wait for a signal, which may have come while it ran. */
  hintSignals(): void {
    this.services.trigger(this.signals);
  }

  /** A child of this step has ended, or its workflow has gone to wait for it. */
  hintStep(id: string): void {
    this.hintedSteps.add(id);
    this.services.trigger(this.hints);
  }

  /** If this fails, the hints are lost, and the next poll makes up for them. */
  private async followHints(): Promise<void> {
    const stepIds = [...this.hintedSteps];
    this.hintedSteps.clear();
    await this.children.check(stepIds);
  }

  private signalTask(): MaintenanceTask {
    const { connections, announce, settings } = this.services;
    const isNotified = settings.notifications && connections.listen !== undefined;
    let isQuiet = false;
    const deliver = async (): Promise<void> => {
      isQuiet = false;
      isQuiet = !(await this.mutex.run(() => deliverSignals(connections, announce)));
    };
    return {
      name: 'deliver signals to workflows',
      get every() {
        return settings.pollInterval * (isQuiet && isNotified ? POLLS_PER_QUIET_LOOK : 1);
      },
      once: 'per worker',
      triggeredBy: SIGNAL_SENT,
      run: deliver,
      drain: deliver,
    };
  }

  private requestTask(): MaintenanceTask {
    const serve = (): Promise<boolean> => this.mutex.run(() => this.children.serveRequests());
    return {
      name: 'check the children of workflows',
      every: this.services.settings.pollInterval,
      once: 'per worker',
      run: serve,
      async drain() {
        while (await serve());
      },
    };
  }

  private repairTask(every: number, runsWorkflows: boolean): MaintenanceTask {
    const { children } = this;
    async function* repair(): AsyncGenerator<void> {
      // No worker that polls may be up, so a worker that does not poll serves the requests here.
      if (!runsWorkflows) while (await children.serveRequests()) yield;
      for (let after = await children.repair(NIL); after !== undefined; after = await children.repair(after)) yield;
    }
    const repairPage = inBatches(repair);
    const repairAll = async (): Promise<void> => {
      const pages = repair();
      while (!(await pages.next()).done);
    };
    return {
      name: 'repair the waits of workflows',
      every,
      once: 'per schema',
      run: () => this.mutex.run(repairPage),
      drain: runsWorkflows ? () => this.mutex.run(repairAll) : undefined,
    };
  }
}
