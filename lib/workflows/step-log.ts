/** The workflow's function has asked for a step, or has been given the step's resolution. */
export interface StepLogEntry {
  readonly name: string;
  readonly isResolution: boolean;
}

/**
 * What passed between a workflow's function and its steps in one run, in order. A run delivers one resolution in each turn
 * of the event loop, so the requests that directly follow a resolution were caused by that resolution.
 */
export class StepLog {
  readonly entries: StepLogEntry[] = [];

  /**
   * Logs the request for a step now, and its resolution when the promise settles. Call this before the function gets the
   * promise, so that the resolution is logged before the function acts on it.
   */
  follow(name: string, resolution: Promise<unknown>): void {
    this.entries.push({ name, isResolution: false });
    const logResolution = (): void => {
      this.entries.push({ name, isResolution: true });
    };
    resolution.then(logResolution, logResolution);
  }
}
