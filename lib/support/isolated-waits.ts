import { AsyncLocalStorage } from 'node:async_hooks';

/** A run beside which the worker starts no other, because its message is suspected of crashing the process. */
export interface IsolatedRun {
  /** Lets other runs start, until the returned function is called. */
  suspendIsolation(): () => void;
}

const current = new AsyncLocalStorage<IsolatedRun>();

/** Calls `start` so that {@link whileOthersRun} can find the run from anywhere inside its handler. */
export function inIsolatedRun(run: IsolatedRun, start: () => void): void {
  current.run(run, start);
}

/**
 * Wraps a wait for another message, such as that of `resultOf`. If the caller is an isolated run, other runs may start
 * during the wait. Otherwise the wait could never end where this process is the only one to run that message.
 */
export async function whileOthersRun<T>(wait: () => Promise<T>): Promise<T> {
  const resume = current.getStore()?.suspendIsolation();
  try {
    return await wait();
  } finally {
    resume?.();
  }
}
