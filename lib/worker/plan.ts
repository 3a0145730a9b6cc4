import type { Message } from '../contracts/message';
import type { AttemptPlan } from '../handlers/attempt';
import { damagedMessage, rawMessage } from '../handlers/read-message';
import { ownDefinition } from '../handlers/registry';
import type { HandlerTransaction } from '../storage/transaction';
import { InvalidMessageError } from '../support/handler-errors';
import type { Settings } from '../support/settings';
import type { Claim } from './claim';
import type { HooksByRoute } from './extension';
import { extrasOf } from './settlement';

/** Describes the attempt that runs these claims, with whatever features add to it. */
export function planOf(
  { settings, hooks }: { readonly settings: Settings; readonly hooks: HooksByRoute },
  claims: readonly Claim[],
  transaction: HandlerTransaction | undefined,
): AttemptPlan {
  const first = claims[0]!;
  const { row, route, retry } = first;
  const { messages, damage } = readMessages(claims);
  const plan: AttemptPlan = {
    route,
    input: route.batch ? messages : messages[0]!,
    damage,
    number: route.batch ? Math.max(...claims.map(({ row }) => row.attempts)) : row.attempts,
    // A job that runs again after its worker was lost may be past its `maxAttempts`. This attempt is then its last too.
    maxAttempts: Math.max(retry.maxAttempts, row.attempts),
    scheduledAt: row.scheduledAt ?? row.createdAt ?? 0,
    timeout: ownDefinition(route)?.timeout ?? settings.stuckAfter,
    transaction: transaction?.manager,
    trace: settings.telemetry && tracer(settings.telemetry, claims),
  };
  return hooks.get(route)?.reduce((soFar, hook) => hook.plan?.(soFar, first) ?? soFar, plan) ?? plan;
}

/** A message whose stored content cannot be read is listed in `damage`, and fails with that error. */
function readMessages(claims: readonly Claim[]): { messages: Message[]; damage: Map<string, Error> | undefined } {
  let damage: Map<string, Error> | undefined;
  const messages = claims.map(({ row, stream }) => {
    try {
      if (row.createdAt === null) throw new InvalidMessageError('The body row of the message is missing.');
      return rawMessage(row, stream, row);
    } catch (error) {
      damage ??= new Map();
      damage.set(row.id, error as Error);
      return damagedMessage(row, stream, row);
    }
  });
  return { messages, damage };
}

function tracer(telemetry: NonNullable<Settings['telemetry']>, claims: readonly Claim[]): AttemptPlan['trace'] {
  return ({ message, signal, plan }, next) => {
    const traces = claims.map((claim) => extrasOf(claim).trace);
    const links = plan.route.batch ? { batch: traces } : { trace: traces[0] };
    return telemetry.run({ message, attempt: plan.number, signal, ...links }, next);
  };
}
