import { MAX_TIMER_MS } from '../support/duration';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/**
 * One Ctrl-C can arrive twice: from the terminal, and forwarded by npm or another parent process. Signals within this
 * time of the first count as the same one.
 */
const DUPLICATE_SIGNAL_MS = 1000;

/**
 * Keeps the process alive and calls `shutDown` on SIGINT or SIGTERM, until the returned function is called.
 * A later signal gets Node's default handling, which ends a process whose shutdown hangs.
 */
export function holdProcess(shutDown: () => void): () => void {
  // Signal listeners alone do not keep the event loop alive.
  const keepAlive = setInterval(() => undefined, MAX_TIMER_MS);
  let duplicateTimer: NodeJS.Timeout | undefined;
  const stopListening = (): void => SIGNALS.forEach((signal) => process.off(signal, onSignal));
  const onSignal = (): void => {
    duplicateTimer ??= setTimeout(stopListening, DUPLICATE_SIGNAL_MS);
    shutDown();
  };
  SIGNALS.forEach((signal) => process.on(signal, onSignal));
  return () => {
    clearInterval(keepAlive);
    clearTimeout(duplicateTimer);
    stopListening();
  };
}
