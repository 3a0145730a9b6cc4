import { describeError, type ErrorInfo } from '../core/error-info';
import { retryWish } from '../core/handler-errors';
import { retryDelay } from '../core/retry';
import { bareMessage, retryText } from '../outbox/envelope';
import { addExtras, isNextJob, readExtras, type Extras, type NextJob } from '../outbox/extras';
import type { NewMessage, Settlement } from '../storage/records';
import type { Claim } from './claim';
import { rawMessage } from './read-message';
import { ownDefinition, type Registry } from './registry';

const WORKER_LOST: ErrorInfo = {
  name: 'WorkerLostError',
  message: 'The worker ended or lost its lease during the last attempt.',
};

function settlement({ id, token }: Claim, state: Settlement['state'], rest?: Partial<Settlement>): Settlement {
  return { id, token, state, refund: false, delay: null, error: null, blocksKey: false, followUp: null, ...rest };
}

export function succeeded(claim: Claim): Settlement {
  const definition = ownDefinition(claim.route);
  if (definition?.kind !== 'job') return settlement(claim, 'Succeeded');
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
  return settlement(claim, 'Succeeded', { followUp: isNextJob(next) ? descendant(claim, next) : null });
}

/** Back to New with the attempt given back: at its old due time, or after a delay. */
export function released(claim: Claim, delay: number | null = null): Settlement {
  return settlement(claim, 'New', { refund: true, delay });
}

export function cancelled(claim: Claim, hasRun: boolean): Settlement {
  return settlement(claim, 'Cancelled', { refund: !hasRun });
}

/** A retry, or the end if the budget is spent or the error forbids one. */
export function errored(claim: Claim, thrown: unknown, registry: Registry): Settlement {
  const error = describeError(thrown);
  const wish = retryWish(thrown);
  const { attempts } = claim.row;
  if (wish === 'stop' || attempts >= claim.retry.maxAttempts) return failed(claim, error, false, registry);
  return settlement(claim, 'New', { error, delay: wish ?? retryDelay(claim.retry, attempts) });
}

/** For a message whose last attempt vanished with its worker. This claim only closes it, and so is no attempt. */
export function exhausted(claim: Claim, registry: Registry): Settlement {
  return failed(claim, WORKER_LOST, true, registry);
}

function failed(claim: Claim, error: ErrorInfo, refund: boolean, registry: Registry): Settlement {
  const definition = ownDefinition(claim.route);
  const isHeard = definition && (definition.failedStream !== undefined || registry.routes.has(definition.failed.name));
  const followUp = isHeard
    ? descendant(claim, {
        type: definition.failed.name,
        stream: definition.failedStream ?? claim.stream,
        priority: definition.priority,
        retry: null,
        payload: failurePayload(claim, error, claim.row.attempts - Number(refund)),
      })
    : null;
  return settlement(claim, 'Failed', { error, refund, blocksKey: definition?.blockKeyOnFailure ?? false, followUp });
}

/** Built from the stored text, so that it also works for a payload that does not parse or is too deep to write again. */
function failurePayload(claim: Claim, error: ErrorInfo, attempts: number): string {
  const { payload, metadata } = claim.content;
  const envelope = rawMessage(claim.row, claim.stream, { payload: null, metadata: null, extras: null });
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

/** A message that this one causes. It takes over the ids and the trace. */
function descendant(claim: Claim, next: NextJob): NewMessage {
  const { entityId, userId, tenantId, correlationId } = claim.row;
  const message = { ...bareMessage(next), entityId, userId, tenantId, correlationId };
  return addExtras(message, { trace: extrasOf(claim).trace });
}

/** Damaged extras must not keep a message from being settled. */
export function extrasOf(claim: Claim): Extras {
  try {
    return readExtras(claim.content.extras);
  } catch {
    return {};
  }
}
