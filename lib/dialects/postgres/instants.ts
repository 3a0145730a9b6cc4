/** SQL that reads a timestamp as milliseconds since the epoch, whatever date parser the application has set. */
export function millis(timestamp: string): string {
  return `round(date_part('epoch', ${timestamp}) * 1000)`;
}

/** Turns milliseconds since the epoch into a parameter whose meaning does not depend on any time zone setting. */
export function instant(epochMillis: number): string {
  return new Date(epochMillis).toISOString();
}
