import type { ErrorInfo } from '../contracts/error-info';
import { bareMessage, retryText } from '../enqueue/envelope';
import { addExtras, isNextJob, readExtras, type Extras, type NextJob } from '../enqueue/extras';
import { rawMessage } from '../handlers/read-message';
import { ownDefinition, type Registry } from '../handlers/registry';
import { judge, type Completion } from '../lifecycle/verdict';
import type { NewMessage, Settlement } from '../storage/records';
import type { Settings } from '../support/settings';
import { toStoredError } from '../support/stored-error';
import type { Claim } from './claim';
import type { HooksByRoute, SettlementEffects } from './extension';

const RETURNED: Completion = { kind: 'returned', value: undefined };

/** A settlement, with what the worker needs once it has been written or given up. */
export interface RunSettlement extends Settlement {
  /** The completion that has led to it, without what the handler returned, which may be as long as a payload. */
  readonly completion: Completion;
  readonly effects?: readonly SettlementEffects[];
  /** Whether it is the failure of a job whose result the database would not take. */
  readonly replacesSuccess?: boolean;
  /** Whether its `MessageFailed` was too large with the payload, and goes without. */
  readonly lacksPayload?: boolean;
}

export interface SettlementServices {
  readonly registry: Registry;
  readonly settings: Settings;
  readonly hooks: HooksByRoute;
}

/** Decides what follows from a completion: the message's next state, any follow-up message, and the writes of features. */
export function settlementOf(
  { registry, hooks, settings }: SettlementServices,
  claim: Claim,
  completion: Completion,
): RunSettlement {
  const { id, token, row, route, retry } = claim;
  const verdict = judge(completion, row.attempts, retry);
  const { state, refund, delay, error } = verdict;
  let followUp: NewMessage | null = null;
  if (state === 'Succeeded') followUp = continuation(claim, settings);
  else if (state === 'Failed') followUp = messageFailed(claim, error!, row.attempts - Number(refund), registry);
  const effects = hooks
    .get(route)
    ?.map((hook) => hook.settle?.(claim, verdict, completion))
    .filter((ofHook) => ofHook !== undefined);
  const writes = effects?.length ? effects.flatMap(({ writes = [] }) => writes) : undefined;
  return {
    id,
    token,
    state,
    refund,
    delay,
    error,
    blocksKey: state === 'Failed' && (ownDefinition(route)?.blockKeyOnFailure ?? false),
    followUp,
    completion: completion.kind === 'returned' ? RETURNED : completion,
    effects,
    leavesGroup: effects?.some(({ leavesGroup }) => leavesGroup),
    writes: writes?.length ? writes : undefined,
  };
}

/** The settlement with its error in the form that the columns hold. */
export function toStored(settlement: Settlement): Settlement {
  return settlement.error ? { ...settlement, error: toStoredError(settlement.error) } : settlement;
}

/** The job that is to follow this job, if any. One that was given when the job was scheduled goes before the definition's. */
function continuation(claim: Claim, { inherit }: Settings): NewMessage | null {
  const definition = ownDefinition(claim.route);
  if (definition?.kind !== 'job') return null;
  const target = definition.continueWith;
  const next: NextJob | undefined =
    extrasOf(claim).next ??
    (target && {
      type: target.name,
      stream: target.stream,
      priority: target.priority,
      retry: retryText(target),
      payload: null,
    });
  if (!isNextJob(next)) return null;
  return { ...followUpOf(claim, next), metadata: inherit.includes('metadata') ? claim.row.metadata : null };
}

/** The `MessageFailed` for a final failure. None is written unless this worker handles it, or it has a stream of its own. */
function messageFailed(claim: Claim, error: ErrorInfo, attempts: number, registry: Registry): NewMessage | null {
  const definition = ownDefinition(claim.route);
  if (!definition || (definition.failedStream === undefined && !registry.routes.has(definition.failed.name)))
    return null;
  return followUpOf(claim, {
    type: definition.failed.name,
    stream: definition.failedStream ?? claim.stream,
    priority: definition.priority,
    retry: null,
    payload: failurePayload(claim, error, attempts),
  });
}

/** It is joined from the stored texts, so that it also works for a payload that does not parse or is too deep to write. */
function failurePayload(claim: Claim, error: ErrorInfo, attempts: number): string {
  const { payload, metadata, extras } = claim.row;
  const envelope = rawMessage(claim.row, claim.stream, { payload: null, metadata: null, extras });
  const fields = [
    JSON.stringify({ ...envelope, metadata: undefined }).slice(1, -1),
    `"metadata":${asJson(metadata ?? '{}')}`,
  ];
  if (payload !== null) fields.push(`"payload":${asJson(payload)}`);
  return `{"message":{${fields.join(',')}},"error":${JSON.stringify(error)},"attempts":${attempts}}`;
}

/** The text itself if it is JSON, and otherwise a JSON string that holds it. */
function asJson(text: string): string {
  try {
    JSON.parse(text);
    return text;
  } catch {
    return JSON.stringify(text);
  }
}

/** A message that the claimed message causes. It takes over the application's ids, the throttle group and the trace. */
function followUpOf(claim: Claim, next: NextJob): NewMessage {
  const { entityId, userId, tenantId, correlationId } = claim.row;
  const message = { ...bareMessage(next), entityId, userId, tenantId, correlationId };
  const { trace, group } = extrasOf(claim);
  return addExtras(message, { trace, group });
}

/** Damaged extras count as none, since they must not keep a message from being settled. */
export function extrasOf(claim: Claim): Extras {
  try {
    return readExtras(claim.row.extras);
  } catch {
    return {};
  }
}
