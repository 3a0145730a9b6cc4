// A throttle's limits as people read and type them. The page bundles this file, so it imports nothing but types.
import type { Duration, LimitsOverride, Rate, ThrottleInfo, ThrottleOverride, ThrottleUse } from '../index';

const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });
const NONE = /^none$/i;

/** A rate such as `10/1s`. The period is never rounded, because a form shows this text and sends it back. */
export function rateInWords({ max, per }: Rate<number>): string {
  const [unit, size] = UNITS.find(([, size]) => per % size === 0)!;
  return `${max}/${per / size}${unit}`;
}

export function limitsInWords({ concurrency, rate, perGroup }: ThrottleOverride<number>): string {
  const own = [
    concurrency === null ? 'any number at a time' : concurrency && `${concurrency} at a time`,
    rate === null ? 'any rate' : rate && rateInWords(rate),
  ];
  const ofGroups = perGroup && Object.keys(perGroup).length > 0 && `each group ${limitsInWords(perGroup)}`;
  return [own.filter(Boolean).join(', '), ofGroups].filter(Boolean).join('; ') || 'no limits';
}

export const HELD_BACK_LABELS: Record<NonNullable<ThrottleUse['heldBackBy']>, string> = {
  concurrency: 'All places in use',
  rate: 'At its rate',
  hold: 'On hold',
};

/** Warnings that a throttle's limits may not apply as they are shown. */
export function warningsOf({ definitions, ignoredBy }: Pick<ThrottleInfo, 'definitions' | 'ignoredBy'>): string[] {
  const versions = definitions.map(({ limits, instanceIds }) => `${instanceIds.join(', ')} (${limitsInWords(limits)})`);
  return [
    definitions.length === 0 && 'No live worker declares it.',
    definitions.length > 1 && `Its workers differ, and each applies its own limits: ${versions.join(' and ')}.`,
    ignoredBy.length > 0 && `Its messages run with no regard to it on ${ignoredBy.join(', ')}.`,
  ].filter((warning) => warning !== false);
}

/** Reads a whole number, or 'none' as null. Throws a `SyntaxError` for other text. The admin API checks the range. */
export function parseConcurrency(text: string): number | null {
  if (NONE.test(text.trim())) return null;
  if (!/^\s*\d+\s*$/.test(text)) throw new SyntaxError('A concurrency is a whole number, or none.');
  return Number(text);
}

/**
 * Reads `10/1s`, `10/s` or `600 per 5 minutes`, or 'none' as null. The period needs a unit, because `10/1` would be ten
 * a millisecond.
 */
export function parseRate(text: string): LimitsOverride['rate'] {
  if (NONE.test(text.trim())) return null;
  const [, max, count, unit] = /^(\d+) *(?:\/|per) *([\d.]*) *([a-z]+)$/i.exec(text.trim()) ?? [];
  if (!max) throw new SyntaxError('A rate is starts and a period, such as 10/s or 600/5m, or none.');
  return { max: Number(max), per: `${count || 1}${unit}` as Duration };
}

/** What an operator has set for a throttle, or for one of its groups. */
export function overrideOf(
  throttle: Pick<ThrottleInfo, 'override' | 'groupOverrides'> | undefined,
  group?: string,
): ThrottleOverride<number> | undefined {
  return group === undefined ? throttle?.override : throttle?.groupOverrides.find((one) => one.group === group)?.limits;
}
