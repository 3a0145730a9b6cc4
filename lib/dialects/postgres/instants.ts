/** SQL that reads a timestamp as milliseconds since the epoch, whatever date parser the application has set. */
export function millis(timestamp: string): string {
  return `round(date_part('epoch', ${timestamp}) * 1000)`;
}

/** Milliseconds since the epoch as a parameter that no time zone setting can bend. */
export function instant(epochMillis: number): string {
  return new Date(epochMillis).toISOString();
}
