import type { Message } from '../contracts/message';
import type { Plan } from '../handlers/attempt';
import { damagedMessage, rawMessage } from '../handlers/read-message';
import { ownDefinition } from '../handlers/registry';
import { isPlainSuccess, type Settlement, type SettleResult } from '../storage/records';
import { InvalidMessageError } from '../support/handler-errors';
import type { Acknowledgement, HandlerTransaction } from '../storage/transaction';
import type { Claim } from './claim';
import type { Hooks } from './feature';
import type { Engine, Runtime } from './runtime';
import { extrasOf, toStored } from './settlement';
import { finalIfTooLarge } from './unstorable';

interface Reading {
  damage: Map<string, Error> | undefined;
}

/** The attempt that runs these claims. */
export function planOf(
  { settings, hooks }: Engine,
  claims: readonly Claim[],
  transaction: HandlerTransaction | undefined,
): Plan {
  const first = claims[0]!;
  const { row, route, retry } = first;
  const reading: Reading = { damage: undefined };
  const plan: Plan = {
    route,
    input: route.batch ? readAll(claims, reading) : read(first, reading),
    damage: reading.damage,
    number: route.batch ? Math.max(...claims.map(({ row }) => row.attempts)) : row.attempts,
    // A job that runs again after a lost worker may be past its `maxAttempts`. An error is then final too.
    maxAttempts: Math.max(retry.maxAttempts, row.attempts),
    scheduledAt: row.scheduledAt ?? row.createdAt ?? 0,
    timeout: ownDefinition(route)?.timeout ?? settings.stuckAfter,
    transaction: transaction?.manager,
    trace: settings.telemetry && tracer(settings.telemetry, claims),
  };
  const own = hooks.get(route);
  return own ? withHooks(plan, own, first) : plan;
}

function read({ row, stream }: Claim, reading: Reading): Message {
  try {
    if (row.createdAt === null) throw new InvalidMessageError('The body row of the message is missing.');
    return rawMessage(row, stream, row);
  } catch (error) {
    (reading.damage ??= new Map()).set(row.id, error as Error);
    return damagedMessage(row, stream, row);
  }
}

function readAll(claims: readonly Claim[], reading: Reading): Message[] {
  return claims.map((claim) => read(claim, reading));
}

function tracer(telemetry: NonNullable<Engine['settings']['telemetry']>, claims: readonly Claim[]): Plan['trace'] {
  return ({ message, signal, plan }, next) => {
    const traces = claims.map((claim) => extrasOf(claim).trace);
    const links = plan.route.batch ? { batch: traces } : { trace: traces[0] };
    return telemetry.run({ message, attempt: plan.number, signal, ...links }, next);
  };
}

function withHooks(plan: Plan, hooks: readonly Hooks[], claim: Claim): Plan {
  return hooks.reduce((so, hook) => hook.plan?.(so, claim) ?? so, plan);
}

/** It is the transaction's only touch of the pending rows. If any claim is fenced off, nothing commits. */
export function acknowledgementOf(
  { workerStore }: Runtime,
  settlements: readonly Settlement[],
  transaction: HandlerTransaction,
): Acknowledgement & { results: SettleResult[] } {
  const isSimple = settlements.length === 1 && isPlainSuccess(settlements[0]!);
  return {
    results: ['Succeeded'],
    async write() {
      this.results = await workerStore.settle(settlements.map(toStored), transaction).catch(finalIfTooLarge);
      return !this.results.includes('lost');
    },
    withCommit: isSimple ? workerStore.acknowledgingCommit?.(settlements[0]!) : undefined,
  };
}
