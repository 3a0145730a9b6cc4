import type { WorkflowStep } from './step';

interface Resolution {
  readonly step: WorkflowStep;
  readonly position: number;
  /** Resolves or rejects the step's promise. It is set once the step's end is stored and its value has been read. */
  deliver?: () => void;
}

/**
 * The steps that have ended, but whose promises are still pending in the workflow's function. Their resolutions are
 * delivered one by one, in the order in which the steps first ended, so that `Promise.race` and shared variables come out
 * the same in every replay.
 */
export class ResolutionQueue {
  private readonly resolutions: Resolution[] = [];

  /** The position of the first step in the queue, or Infinity if the queue is empty. */
  get nextPosition(): number {
    return this.resolutions[0]?.position ?? Infinity;
  }

  /** Keeps a place for a step. The steps at later positions wait until this step is ready or withdrawn. */
  reserve(step: WorkflowStep, position: number): void {
    const previous = this.resolutions.findLastIndex((resolution) => resolution.position <= position);
    this.resolutions.splice(previous + 1, 0, { step, position });
  }

  /** Gives up the place of a step, if it has one. */
  withdraw(step: WorkflowStep): void {
    const at = this.resolutions.findLastIndex((resolution) => resolution.step === step);
    if (at >= 0) this.resolutions.splice(at, 1);
  }

  markReady(step: WorkflowStep, deliver: () => void): void {
    this.resolutions.findLast((resolution) => resolution.step === step)!.deliver = deliver;
  }

  /** Delivers the first resolution if it is ready, and returns whether it was. */
  deliverNext(): boolean {
    const deliver = this.resolutions[0]?.deliver;
    if (!deliver) return false;
    this.resolutions.shift();
    deliver();
    return true;
  }
}
