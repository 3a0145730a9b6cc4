/** A request of the function for a step, or an answer that it got. */
export interface TraceEntry {
  readonly name: string;
  readonly isAnswer: boolean;
}

/**
 * What passed between a workflow's function and its steps in one run, in order. Answers are given one in each turn of
 * the event loop, so the requests that directly follow an answer were caused by it.
 */
export class Trace {
  readonly entries: TraceEntry[] = [];

  /** Call it before the function gets the promise, so that the answer is noted before the function acts on it. */
  follow(name: string, answer: Promise<unknown>): void {
    this.entries.push({ name, isAnswer: false });
    const note = (): void => void this.entries.push({ name, isAnswer: true });
    answer.then(note, note);
  }
}
