import { ValidationError } from '../contracts/errors';

/** When a schedule runs. Instants are milliseconds since the epoch. */
export interface Timing {
  readonly cron: string;
  readonly timeZone: string;
  readonly nextRunAt: number;
}

/** The timing that a stored schedule gets when it is written again. Only a new cron or zone moves its next run. */
export function upsertedTiming(
  stored: Timing & { readonly lastRunAt: number | null },
  wanted: Timing,
  keepTiming: boolean,
): Timing {
  const { cron, timeZone } = keepTiming ? stored : wanted;
  const isChanged = cron !== stored.cron || timeZone !== stored.timeZone;
  // A worker may have fired the occurrence at `wanted.nextRunAt` since the caller worked it out. It must not fire
  // twice.
  const hasRun = stored.lastRunAt !== null && wanted.nextRunAt <= stored.lastRunAt;
  return { cron, timeZone, nextRunAt: isChanged && !hasRun ? wanted.nextRunAt : stored.nextRunAt };
}

/** Who a schedule belongs to. */
export interface Ownership {
  readonly id: string;
  readonly tenantId: string | null;
  readonly declared: boolean;
}

/**
 * Refuses to overwrite the schedule of another tenant. Only a deploy may move a declared schedule to another tenant.
 */
export function requireSameTenant(stored: Ownership, wanted: Ownership): void {
  if (stored.tenantId === wanted.tenantId || (stored.declared && wanted.declared)) return;
  throw new ValidationError(
    `Cannot store the schedule '${wanted.id}': a schedule with that id belongs to ` +
      `${stored.tenantId === null ? 'no tenant' : 'another tenant'}. ` +
      'All tenants share the ids of schedules, so put the tenant in the id.',
  );
}
