/** What to add to the browser's clock to get the server's. */
let offset = 0;

/** An answer takes time to arrive, so a smaller difference between the clocks than this is ignored. */
const TOLERANCE_MS = 1000;

export function setServerTime(serverTime: number): void {
  if (Math.abs(serverTime - now()) > TOLERANCE_MS) offset = serverTime - Date.now();
}

/** The time by the server's clock, since the browser's may be wrong. */
export function now(): number {
  return Date.now() + offset;
}
