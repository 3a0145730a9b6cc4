/** Runs pieces of asynchronous work one at a time, in the order in which they were given. */
export class Mutex {
  private last: Promise<unknown> = Promise.resolve();

  /** Starts `work` once all earlier work has ended. A failure reaches only its own caller. */
  run<T>(work: () => T | PromiseLike<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.catch(() => undefined);
    return result;
  }

  /** Resolves once the work that has been given so far has ended, whether or not it failed. */
  async idle(): Promise<void> {
    await this.last;
  }
}
