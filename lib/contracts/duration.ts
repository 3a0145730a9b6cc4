/** Milliseconds, or text such as `'30s'`, `'30 seconds'` or `'24h'`. There are no months, and `'1M'` is refused. */
export type Duration = number | string;
