import type { Condition, Sql } from './sql';

/** Whose messages a call by name may reach. A name that an application chooses means something within one tenant. */
export interface TenantReach {
  /** The tenant that the call names, or null for the messages that have none. No other is reached. */
  readonly tenantId?: string | null;
  /** The tenant of the caller's scope. If the call names none, it reaches this one and the messages with no tenant. */
  readonly callerTenant?: string;
}

/** A test of the table `body`, named `b`. */
export function tenantCondition(sql: Sql, { tenantId, callerTenant }: TenantReach): Condition {
  if (tenantId !== undefined) return tenantId === null ? 'b.tenant_id IS NULL' : sql.equals('b.tenant_id', tenantId);
  return callerTenant !== undefined && `(b.tenant_id IS NULL OR ${sql.equals('b.tenant_id', callerTenant)})`;
}

/** The same test, for a message in memory. */
export function reachesTenant({ tenantId, callerTenant }: TenantReach, owner: string | undefined): boolean {
  if (tenantId !== undefined) return owner === (tenantId ?? undefined);
  return callerTenant === undefined || owner === undefined || owner === callerTenant;
}
