import { Mutex } from '../support/mutex';

/**
 * Starts and stops one background task, any number of times. A task that is started again waits for its previous run to
 * end, so two runs never overlap.
 */
export class Lifecycle {
  readonly #mutex = new Mutex();
  #controller: AbortController | undefined;
  #ended: Promise<void> = Promise.resolve();

  /** True from `start` until `stop` is called. */
  get started(): boolean {
    return this.#controller !== undefined;
  }

  /** Resolves when the latest run of the task has ended. */
  get ended(): Promise<void> {
    return this.#ended;
  }

  /**
   * Runs `task` once the previous run has ended. If `stop` is called meanwhile, the task begins with its signal already
   * aborted. The task must not reject. Does nothing if the task is started already.
   */
  start(task: (signal: AbortSignal) => Promise<void>): void {
    if (this.#controller) return;
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    this.#ended = this.#mutex.run(() => task(signal));
  }

  /** Aborts the task's signal at once, and resolves when the task has ended. */
  stop(): Promise<void> {
    // This is read before the abort, because an abort listener may start the task again and replace it.
    const ended = this.#ended;
    const controller = this.#controller;
    this.#controller = undefined;
    controller?.abort();
    return ended;
  }
}
