import { AsyncLocalStorage } from 'node:async_hooks';

/** A run that has the process to itself. */
export interface IsolatedRun {
  /** Lets other runs start, until the returned function is called. */
  suspendIsolation(): () => void;
}

const current = new AsyncLocalStorage<IsolatedRun>();

export function inIsolatedRun(run: IsolatedRun, start: () => void): void {
  current.run(run, start);
}

/** Wraps a wait for another message. If an isolated handler waits, this process may be the only one to run that message. */
export async function whileOthersRun<T>(wait: () => Promise<T>): Promise<T> {
  const resume = current.getStore()?.suspendIsolation();
  try {
    return await wait();
  } finally {
    resume?.();
  }
}
