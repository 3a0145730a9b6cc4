import type { ErrorInfo } from '../contracts/error-info';
import { bareMessage, retryText } from '../enqueue/envelope';
import { addExtras, isNextJob, readExtras, type Extras, type NextJob } from '../enqueue/extras';
import { rawMessage } from '../handlers/read-message';
import { ownDefinition, type Registry } from '../handlers/registry';
import { judge, type Outcome } from '../lifecycle/verdict';
import type { Write } from '../storage/dialect';
import type { NewMessage, Settlement } from '../storage/records';
import { toStoredError } from '../support/stored-error';
import type { Claim } from './claim';
import type { Sequel } from './feature';
import type { Engine } from './runtime';

const RETURNED: Outcome = { kind: 'returned', value: undefined };

/** A settlement, its cause, and what features do once it has been written or given up. */
export interface Decided extends Settlement {
  /** Without what a handler returned, which may be as long as a payload. */
  readonly outcome: Outcome;
  readonly sequels?: readonly Sequel[];
  /** Whether it is the failure of a job whose result the database would not take. */
  readonly replacesSuccess?: boolean;
  /** Whether its `MessageFailed` was too large with the payload, and goes without. */
  readonly lacksPayload?: boolean;
}

/** The verdict on a claim, with the message and the writes that it causes. */
export function settlementOf(
  { registry, hooks, settings }: Pick<Engine, 'registry' | 'hooks' | 'settings'>,
  claim: Claim,
  outcome: Outcome,
): Decided {
  const { id, token, row, route, retry } = claim;
  const verdict = judge(outcome, row.attempts, retry);
  const { state, refund, delay, error } = verdict;
  let followUp: NewMessage | null = null;
  if (state === 'Succeeded') followUp = continuation(claim, settings);
  else if (state === 'Failed') followUp = messageFailed(claim, error!, row.attempts - Number(refund), registry);
  const blocksKey = state === 'Failed' && (ownDefinition(route)?.blockKeyOnFailure ?? false);
  const kept = outcome.kind === 'returned' ? RETURNED : outcome;
  const settlement = { id, token, state, refund, delay, error, blocksKey, followUp, outcome: kept };
  const own = hooks.get(route);
  if (!own) return settlement;
  // Plain loops, since `flatMap` and a spread here cost more than an empty job does.
  const [sequels, writes]: [Sequel[], Write[]] = [[], []];
  for (const hook of own) {
    const sequel = hook.sequel?.(claim, verdict, outcome);
    if (sequel) sequels.push(sequel);
    if (sequel?.writes) for (const write of sequel.writes) writes.push(write);
  }
  if (sequels.length === 0) return settlement;
  const leavesGroup = sequels.some((sequel) => sequel.leavesGroup);
  return Object.assign(settlement, { sequels, leavesGroup, writes: writes.length > 0 ? writes : undefined });
}

/** With its error as the columns hold it. */
export function toStored(settlement: Settlement): Settlement {
  return settlement.error ? { ...settlement, error: toStoredError(settlement.error) } : settlement;
}

function continuation(claim: Claim, { inherit }: Engine['settings']): NewMessage | null {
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
  return { ...descendant(claim, next), metadata: inherit.includes('metadata') ? claim.row.metadata : null };
}

function messageFailed(claim: Claim, error: ErrorInfo, attempts: number, registry: Registry): NewMessage | null {
  const definition = ownDefinition(claim.route);
  if (!definition || (definition.failedStream === undefined && !registry.routes.has(definition.failed.name)))
    return null;
  return descendant(claim, {
    type: definition.failed.name,
    stream: definition.failedStream ?? claim.stream,
    priority: definition.priority,
    retry: null,
    payload: failurePayload(claim, error, attempts),
  });
}

/** Built from the stored text, so that it also works for a payload that does not parse or is too deep to write again. */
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

function asJson(text: string): string {
  try {
    JSON.parse(text);
    return text;
  } catch {
    return JSON.stringify(text);
  }
}

/** A message that this one causes. It takes over the ids, the group and the trace. */
function descendant(claim: Claim, next: NextJob): NewMessage {
  const { entityId, userId, tenantId, correlationId } = claim.row;
  const message = { ...bareMessage(next), entityId, userId, tenantId, correlationId };
  const { trace, group } = extrasOf(claim);
  return addExtras(message, { trace, group });
}

/** Damaged extras must not keep a message from being settled. */
export function extrasOf(claim: Claim): Extras {
  try {
    return readExtras(claim.row.extras);
  } catch {
    return {};
  }
}
